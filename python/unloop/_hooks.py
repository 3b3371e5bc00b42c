"""An author's hooks as the engine calls them: with the state pickled, and with a guard on the instance."""

import collections
import copy
import functools
from collections.abc import Callable
from typing import Any

from ._state import freeze, has_changed, thaw

_CONTAINERS = (list, dict, set, bytearray, collections.deque)
_KEEP_IN_STATE = "return it from `start` as part of the state, and change it in `accept`"


def is_cached_property(cls: type, name: str) -> bool:
    return isinstance(getattr(cls, name, None), functools.cached_property)


class InstanceGuard:
    """Notices hooks that change their instance, which all texts share and no rewind restores."""

    def __init__(self, instance: object) -> None:
        self._instance = instance
        self._copies = self._copy_attributes()
        self._calls = 0
        self._next_check = 1

    def _copy_attributes(self) -> dict[str, object]:
        def copied(value: Any) -> object:
            if isinstance(value, _CONTAINERS):
                return copy.copy(value)
            return value.tobytes() if hasattr(value, "tobytes") else value

        cls, attributes = type(self._instance), vars(self._instance)
        return {name: copied(value) for name, value in attributes.items() if not is_cached_property(cls, name)}

    def check(self) -> None:
        # Copying takes time, so it is done ever more seldom. Once a change is found, every call finds it.
        self._calls += 1
        if self._calls < self._next_check:
            return
        for name, value in self._copy_attributes().items():
            if name not in self._copies or not _is_same(value, self._copies[name]):
                raise RuntimeError(f"a hook changed `self.{name}`, which no rewind restores; {_KEEP_IN_STATE}")
        self._next_check = 2 * self._calls


def _is_same(one: object, other: object) -> bool:
    try:
        return one is other or bool(one == other)
    except (ValueError, RuntimeError):
        # They hold arrays that are not the same objects.
        return False


class Hooks:
    """Each hook is `None` where the class does not have it."""

    def __init__(self, instance: Any, usual_needs: object) -> None:
        self._instance = instance
        self.needs = instance.needs() if hasattr(instance, "needs") else usual_needs
        self.lookahead = instance.lookahead() if hasattr(instance, "lookahead") else 0
        self._guard = InstanceGuard(instance)
        self.start = self._start if hasattr(instance, "start") else None
        self.accept = self._accept if hasattr(instance, "accept") else None
        self.adjust = self._read_only("adjust", _require_none)
        self.mask = self._read_only("mask", lambda tokens: None if tokens is None else list(tokens))
        self.may_end = self._read_only("may_end", bool)
        self.is_undecided = self._read_only("is_undecided", bool)

    def _start(self, path: object) -> bytes | None:
        state = self._instance.start(path)
        if self.accept and state is not None and _is_immutable(state):
            kind = type(state).__name__
            raise TypeError(f"`accept` changes the state in place, which a bare {kind} cannot be; put it in a dict")
        return freeze(state)

    def _accept(self, frozen: bytes | None, path: object, step: object) -> tuple[bytes | None, object]:
        state = thaw(frozen)
        found = self._instance.accept(state, path, step)
        self._guard.check()
        return freeze(state), found

    def _read_only(self, name: str, convert: Callable[[Any], object]) -> Callable[..., object] | None:
        hook = getattr(self._instance, name, None)
        if hook is None:
            return None

        def call(frozen: bytes | None, *others: object) -> object:
            state = thaw(frozen)
            result = hook(state, *others)
            self._guard.check()
            if frozen is not None and has_changed(state, frozen):
                raise RuntimeError(f"`{name}` changed the state, which only `accept` may do")
            return convert(result)

        return call


def _is_immutable(value: object) -> bool:
    if isinstance(value, tuple):
        return all(item is None or _is_immutable(item) for item in value)
    return isinstance(value, int | float | str | bytes | frozenset)


def _require_none(result: object) -> None:
    if result is not None:
        raise TypeError("what `adjust` returns would be lost; change `next` in place, as in `next.logits = ...`")
