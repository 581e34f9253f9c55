"""PyYAML's safe loader, with limits, without duplicate keys, and with words and numbers read as people mean them."""

import re
from typing import Any, ClassVar

import yaml

MAX_DEPTH = 32
MAX_VALUES = 50_000  # with every alias written out

_PREFIX = "tag:yaml.org,2002:"
_ALLOWED_TAGS = {None, "!", *(_PREFIX + kind for kind in ("str", "int", "float", "seq", "map"))}
# Close to YAML 1.2. In PyYAML's 1.1, `1e-3` is text, `010` is 8, `12:30` is 750 and a class named `no` is False.
_PLAIN_VALUES = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]{0,30})",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+|\.inf)|\.nan",
    "merge": r"<<",
}
BACKSLASH_ADVICE = "a backslash between double quotes is an escape; use single quotes or forward slashes"


def _refusal(problem: str, mark: Any) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


class StrictLoader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict] = {  # type: ignore[misc]
        None: [(_PREFIX + kind, re.compile(rf"(?:{pattern})\Z")) for kind, pattern in _PLAIN_VALUES.items()]
    }

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.values = 0
        self.depth = self.deepest = 0
        self.extents: dict[str, tuple[int, int]] = {}  # the values and levels under each anchor

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        mark = event.start_mark
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.extents:
                raise _refusal(f"*{event.anchor} is not defined above; quote text that starts with *", mark)
            self._count(*self.extents[event.anchor], mark)
            return super().compose_node(parent, index)
        if event.tag not in _ALLOWED_TAGS:
            raise _refusal(f"the tag {event.tag} is not allowed; write plain values", mark)

        values_before, deepest_before, self.deepest = self.values, self.deepest, 0
        self._count(1, 1, mark)
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        if event.anchor:
            self.extents[event.anchor] = (self.values - values_before, self.deepest - self.depth)
        self.deepest = max(self.deepest, deepest_before)

        if isinstance(node, yaml.MappingNode):
            _refuse_repeated_keys(node)
        elif isinstance(node, yaml.ScalarNode) and node.style == '"' and _looks_like_escaped_path(node):
            raise _refusal(BACKSLASH_ADVICE, mark)
        return node

    def _count(self, values: int, levels: int, mark: Any) -> None:
        self.values += values
        self.deepest = max(self.deepest, self.depth + levels)
        if self.values > MAX_VALUES:
            raise _refusal(f"more than the limit of {MAX_VALUES:,} values, counting aliases in full", mark)
        if self.deepest > MAX_DEPTH:
            raise _refusal(f"nested deeper than the limit of {MAX_DEPTH} levels", mark)


def _refuse_repeated_keys(node: yaml.MappingNode) -> None:
    lines: dict[str, int] = {}
    for key, _ in node.value:
        if isinstance(key, yaml.ScalarNode):
            if key.value in lines:
                raise _refusal(f"{key.value!r} was already set on line {lines[key.value]}", key.start_mark)
            lines[key.value] = key.start_mark.line + 1


def _looks_like_escaped_path(node: yaml.ScalarNode) -> bool:
    r"""`"faces\train"` holds a tab and `"faces\val"` a vertical one. A script of several lines ends with `\n`."""
    return bool(re.search(r"[\x00-\x1f\x85\u2028\u2029]", node.value)) and not node.value.endswith("\n")
