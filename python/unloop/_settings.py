"""Python's values as the JSON that the engine reads."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

from ._part import Part, spec_of

File = str | os.PathLike[str]


def to_json(value: object) -> str:
    used: dict[str, Part] = {}
    text = json.dumps(value, allow_nan=False, default=lambda item: spec_of(item, used) or _plain(item))
    return json.dumps(json.loads(text, object_hook=_with_score_keys)) if used else text


def _with_score_keys(table: dict[str, Any]) -> dict[str, Any]:
    """A search takes its score's keys among its own."""
    score = table.get("score")
    if "use" in table and isinstance(score, dict):
        return table | score
    return table


def _plain(value: Any) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    name = value.__name__ if isinstance(value, type) else type(value).__name__
    raise TypeError(f"a {name} cannot be a setting; a strategy needs @unloop.strategy on its class")


def without_none(value: Any) -> Any:
    """TOML has no null, so a key that is `None` is one that is not set."""
    if isinstance(value, Mapping):
        return {key: without_none(item) for key, item in value.items() if item is not None}
    return [without_none(item) for item in value] if isinstance(value, list | tuple) else value


def listed(value: Any) -> list[Any]:
    """A list, from one item or several."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else [value]
