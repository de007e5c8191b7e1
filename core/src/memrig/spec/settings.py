"""Building settings classes from what users type, without silently coercing a value."""

import math
from collections.abc import Mapping
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

import attrs
import cattrs

from memrig.errors import InputError, unknown

T = TypeVar("T")


@attrs.frozen
class NoSettings:
    pass


def _exactly(value: Any, kind: type) -> Any:
    """cattrs would read 2.7 as the integer 2, and "no" as True."""
    if kind is float and type(value) is int:
        value = float(value)
    if (isinstance(value, float) and not math.isfinite(value)) or type(value) is not kind:
        raise TypeError(value)
    return value


_converter = cattrs.Converter(detailed_validation=False)
for _kind in (bool, int, float, str):
    _converter.register_structure_hook(_kind, _exactly)


def setting(default: Any, help: str, *validators: Any) -> Any:
    """Declare a field of a mechanism's or a panel's `Settings`.

    Args:
        default: The value unless the user sets another.
        help: One line, shown by `harness list NAME`.
        *validators: attrs validators. They are skipped for None.

    Example:
        >>> import attrs
        >>> @attrs.frozen
        ... class Settings:
        ...     slots: int = setting(64, "How many facts it holds.", attrs.validators.gt(0))
        >>> Settings()
        Settings(slots=64)
    """
    validator = attrs.validators.optional(list(validators))
    return attrs.field(default=default, validator=validator, metadata={"help": help})


def build_settings(cls: type[T], values: Mapping[str, Any], kind: str = "setting") -> T:
    hints = get_type_hints(cls)
    names = [field.name for field in attrs.fields(cls)]  # type: ignore[arg-type]
    typed = {}
    for name, value in values.items():
        if name not in names:
            raise unknown(kind, name, names)
        try:
            typed[name] = _converter.structure(_parsed(value, hints[name]), hints[name])
        except Exception as error:  # cattrs raises a bare Exception for a wrong Literal
            wanted = describe(hints[name])
            raise InputError(f"{kind} {name!r} must be {wanted}, not {value!r}") from error
    try:
        return cls(**typed)
    except ValueError as error:
        raise InputError(f"{kind} {error.args[0]}") from error


def _parsed(value: Any, hint: Any) -> Any:
    """A list may be typed as a,b and a dict of strings as a=x,b=y."""
    if not isinstance(value, str):
        return value
    items = [item.strip() for item in value.split(",")]
    if dict[str, str] in (hint, *get_args(hint)):
        return {k.strip(): v.strip() for k, v in (item.rsplit("=", 1) for item in items)}
    return items if get_origin(hint) is tuple else value


def describe(hint: Any) -> str:
    """A type, in a user's words."""
    if get_origin(hint) is Literal:
        return "one of " + ", ".join(map(str, get_args(hint)))
    if get_origin(hint) is tuple:
        return f"a list, each item {describe(get_args(hint)[0])}"
    if type(None) in get_args(hint):
        return describe(get_args(hint)[0])
    if hint == dict[str, str]:
        return "pairs, such as a=x,b=y"
    words = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
    return words.get(hint, "a table" if get_origin(hint) is dict else str(hint))
