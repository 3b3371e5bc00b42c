"""A dataclass's fields as the JSON schema of a part's keys."""

import ast
import dataclasses
import inspect
import itertools
import math
import textwrap
import types
import typing
from pathlib import Path
from typing import Any

_SCALARS = {bool: "boolean", int: "integer", float: "number", str: "string", Path: "string"}


def keys_of(cls: Any) -> list[dataclasses.Field[Any]]:
    """In the order that the constructor takes them."""
    return sorted((field for field in dataclasses.fields(cls) if field.init), key=lambda field: bool(field.kw_only))


def schema_of(cls: type) -> dict[str, Any]:
    hints, helps = typing.get_type_hints(cls), _field_docstrings(cls)
    properties = {}
    for field in keys_of(cls):
        kind = _kind(hints[field.name])
        if kind is None:
            raise TypeError(
                f"`{field.name}` cannot be a key, which takes bool, int, float, str, a pathlib.Path, a Literal of"
                " strings, or a list; set it in `__post_init__` or `bind` instead"
            )
        if default_of(field) in (math.inf, -math.inf):
            raise TypeError(f"`{field.name}` cannot be infinite; let None stand for that")
        properties[field.name] = kind | {"description": helps.get(field.name, ""), "default": default_of(field)}
    return {"description": inspect.cleandoc(cls.__doc__ or ""), "properties": properties}


def file_keys(cls: type) -> list[str]:
    hints = typing.get_type_hints(cls)
    return [field.name for field in keys_of(cls) if Path in (hints[field.name], *typing.get_args(hints[field.name]))]


def default_of(field: dataclasses.Field[Any]) -> object:
    default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
    return None if default is dataclasses.MISSING else default


def _kind(hint: Any) -> dict[str, Any] | None:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        others = [argument for argument in arguments if argument is not type(None)]
        return _kind(others[0]) if len(others) == 1 else None
    if origin is typing.Literal and all(isinstance(argument, str) for argument in arguments):
        return {"enum": list(arguments)}
    if origin is list and arguments[0] is not Path and (item := _kind(arguments[0])):
        return {"type": "array", "items": item}
    return {"type": _SCALARS[hint]} if hint in _SCALARS else None


def _field_docstrings(cls: type) -> dict[str, str]:
    """The string that follows each field. Python keeps none, so they are read from the source where there is one."""
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(cls))).body[0]
    except (OSError, TypeError, SyntaxError):
        return {}
    helps = {}
    for pair in itertools.pairwise(getattr(definition, "body", [])):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                helps[name] = inspect.cleandoc(text)
    return helps
