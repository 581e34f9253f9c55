"""From YAML text to a checked schema, with errors that name the file, the key and the fix."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from faceyolo.config.strict_yaml import BACKSLASH_ADVICE, StrictLoader
from faceyolo.errors import InputError, unknown
from faceyolo.files import read_text

MAX_YAML_BYTES = 1 << 20


class Schema(BaseModel):
    """Immutable settings that refuse unknown keys and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, dict) and cls.model_config["extra"] == "forbid":
            for key in values:
                if key not in cls.model_fields:
                    raise unknown("key", key, cls.model_fields)
        return values


SchemaType = TypeVar("SchemaType", bound=Schema)


def parse_yaml(text: str, source: object) -> Any:
    """Plain values from YAML text. `source` is named in errors."""
    try:
        return yaml.load(text, StrictLoader)
    except yaml.MarkedYAMLError as error:
        raise InputError(_explain(error, text, source)) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(f"{source}:{line}: holds a control character; save it as UTF-8 text") from None
    except (ValueError, IndexError, OverflowError) as error:  # as for `!!int text`
        raise InputError(f"{source} is not valid YAML: {error}") from None


def _explain(error: yaml.MarkedYAMLError, text: str, source: object) -> str:
    position = error.problem_mark.index if error.problem_mark else 0
    problem = error.problem or ""
    if text[position : position + 1] == "\t":
        problem = "YAML does not allow a tab here; use spaces"
    elif re.search("(^|[:,-])\xa0", text[: position + 1], re.MULTILINE):
        problem += "; there is a no-break space at or above this line, where YAML needs an ordinary one"
    elif "escape" in problem:
        problem = BACKSLASH_ADVICE
    elif error.context and error.context_mark:
        problem = f"{error.context} from line {error.context_mark.line + 1}, {problem}"
    elif error.context:
        problem = f"{error.context}, {problem}"
    line = text.count("\n", 0, position) + 1
    return f"{source}:{line}: {problem}"


def read_yaml(path: Path) -> dict[str, Any]:
    values = parse_yaml(read_text(path, MAX_YAML_BYTES), path)
    if not isinstance(values, dict):
        raise InputError(f"{path} should hold lines of `key: value`, with a space after the colon")
    return values


def validate(schema: type[SchemaType], values: Mapping[str, Any], source: object) -> SchemaType:
    try:
        return schema.model_validate(dict(values))
    except ValidationError as error:
        problems = [
            ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")]))
            for problem in error.errors()[:3]
        ]
        raise InputError(f"{source}: {'; '.join(problems)}") from None
