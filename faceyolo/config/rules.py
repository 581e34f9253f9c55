"""Families of interchangeable rules, such as assigners, that a YAML picks by name."""

from importlib import import_module
from pkgutil import iter_modules
from typing import ClassVar, Self

from faceyolo.config.model import Choice
from faceyolo.config.reading import Schema, validate
from faceyolo.config.recipe import Recipe
from faceyolo.errors import unknown


class Rule(Schema):
    """A family's base class derives from this; its subclasses that set `name` are the members.

    A member's fields are its YAML options. Each module beside the base class is searched, so a new file is enough.
    """

    name: ClassVar[str]
    from_recipe: ClassVar[tuple[str, ...]] = ()  # options whose default is the recipe's value of that name

    @classmethod
    def members(cls) -> dict[str, type[Self]]:
        package = import_module(cls.__module__.rpartition(".")[0])
        for module in iter_modules(package.__path__, f"{package.__name__}."):
            import_module(module.name)
        descendants = [cls]
        for parent in descendants:
            descendants += parent.__subclasses__()
        return {member.name: member for member in descendants if "name" in vars(member)}

    @classmethod
    def create(cls, choice: Choice, recipe: Recipe | None = None) -> Self:
        members, family = cls.members(), cls.__name__.lower()
        if choice.type not in members:
            raise unknown(family, choice.type, members)
        member = members[choice.type]
        inherited = {key: getattr(recipe, key) for key in member.from_recipe if recipe}
        return validate(member, inherited | choice.options, f"{family} {choice.type}")
