"""A strategy's state as bytes, which the engine can keep for each position whatever the author does to it."""

import io
import pickle
import types
from typing import Any

#: A class from a notebook or a lambda cannot be found by its name, so each is kept here, by its id.
_kept: dict[int, object] = {}


def _look_up(key: int) -> object:
    return _kept[key]


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        if isinstance(value, type | types.FunctionType) and value is not _look_up:
            _kept[id(value)] = value
            return _look_up, (id(value),)
        return NotImplemented


def freeze(state: object) -> bytes | None:
    if state is None:
        return None
    out = io.BytesIO()
    _Pickler(out, pickle.HIGHEST_PROTOCOL).dump(state)
    return out.getvalue()


def thaw(frozen: bytes | None) -> Any:
    return None if frozen is None else pickle.loads(frozen)


def has_changed(state: object, frozen: bytes | None) -> bool:
    """Whether `state` is no longer what `frozen` thaws to. A set may come back in another order."""
    now = freeze(state)
    return now != frozen and now != freeze(thaw(frozen))
