"""Strategies and scores that are written as classes."""

import dataclasses
import json
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar, dataclass_transform, overload

from . import _native
from ._errors import Mistake, describe
from ._fingerprint import fingerprint
from ._hooks import Hooks, is_cached_property
from ._schema import default_of, file_keys, keys_of, schema_of

Class = TypeVar("Class", bound=type)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Needs:
    """What a strategy's `needs()` may ask for. Nothing here is computed unless some part asks."""

    measures: Sequence[str] = ()
    """What `path.record` is to have: log_probability, entropy, lead, lead_over_unbanned, chain_logit or
    chain_probability."""
    hidden_states: bool = False
    """For `path.hidden_state`, in `adjust`."""
    second_models: Sequence[str] = ()
    """The models for `path.logits_of`, in `adjust`."""
    own_input: bool = False
    """For `step.own_input`."""
    depth: int = 0
    """How many of the newest tokens it must be possible to take back."""


@dataclasses.dataclass(kw_only=True)
class Detector:
    """The base of a strategy whose `accept` may return a `Match`. A key that is `None` has its usual default."""

    cut: str | None = None
    repair: str | None = None
    probability: float | None = None
    depth: int | None = None
    max_visits: int | None = None
    allow: list[str] | None = None


@dataclasses.dataclass(frozen=True)
class Draft:
    """A text that a search asks its score about."""

    text: str
    tokens: list[int]
    prompt: str
    has_ended: bool
    log_probability: float
    """The model's, of all its tokens, in nats."""


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


class Part:
    """A registered class, as the engine builds it."""

    def __init__(self, cls: type, name: str | None, is_score: bool) -> None:
        self.name = name or _snake_case(cls.__name__)
        if not re.fullmatch(r"\w+", self.name):
            raise ValueError(f"`{self.name}` cannot be a name, which has only letters, digits and _")
        hooks = ["score"] if is_score else ["adjust", "mask", "accept"]
        if not any(hasattr(cls, hook) for hook in hooks):
            raise TypeError(f"{cls.__name__} would do nothing; give it a method called {' or '.join(hooks)}")
        if "__dataclass_fields__" not in vars(cls):
            # Without one, a dataclass gets its signature for a docstring.
            docstring = cls.__doc__
            dataclasses.dataclass(cls)
            cls.__doc__ = docstring
        self.cls, self.is_score = cls, is_score
        self._schema = json.dumps(schema_of(cls), default=os.fspath)
        self.file_keys = file_keys(cls)

    def make(self, values: dict[str, Any]) -> Any:
        try:
            return self.cls(**{key: value for key, value in values.items() if value is not None})
        except (TypeError, ValueError) as error:
            raise Mistake(describe(error)[0]) from None

    def register(self) -> None:
        if self.is_score:
            _native.add_score(self.name, self._schema, self)
        else:
            _native.add_strategy(self.name, self._schema, issubclass(self.cls, Detector), self)
        _parts[self.cls] = self

    def build(self, values: str, vocabulary: _native.Vocabulary | None) -> object:
        keys = json.loads(values)
        instance = self.make(keys | {key: Path(keys[key]) for key in self.file_keys if keys[key] is not None})
        if vocabulary is not None and hasattr(instance, "bind"):
            instance.bind(vocabulary)
        return _Score(instance) if self.is_score else Hooks(instance, Needs())

    def fingerprint(self) -> str:
        return fingerprint(self.cls, self.cls.__module__.partition(".")[0])


_parts: dict[type, Part] = {}


class _Score:
    def __init__(self, instance: Any) -> None:
        self._instance = instance

    def score(self, texts: list[Any]) -> list[float]:
        scores = [float(score) for score in self._instance.score([Draft(*text) for text in texts])]
        if len(scores) != len(texts) or not all(score < float("inf") for score in scores):
            raise ValueError(f"`score` must give a number under infinity for each of {len(texts)} texts, not {scores}")
        return scores


def spec_of(given: object, used: dict[str, Part]) -> dict[str, Any] | None:
    """The table form of a registered class or an instance of one, or `None` for anything else.

    `used` has the parts that the same call has met so far.
    """
    part = _parts.get(given if isinstance(given, type) else type(given))
    if part is None:
        return None
    if used.setdefault(part.name, part) is not part:
        raise ValueError(f"two classes are called `{part.name}`; rename one, or make the older instance again")
    # A notebook may since have defined another class of the same name.
    part.register()
    values = {} if isinstance(given, type) else _keys_of_instance(part, given)
    return {"score" if part.is_score else "use": part.name} | values


def _keys_of_instance(part: Part, instance: object) -> dict[str, Any]:
    values = {}
    for field in keys_of(part.cls):
        value = getattr(instance, field.name)
        if value is not None:
            values[field.name] = value
        elif default_of(field) is not None:
            raise ValueError(f"{part.name}: `{field.name}` can be None only if that is its default")
    # The engine makes its own instance from the keys, which must come out the same.
    remade = vars(part.make(values))
    for name, value in vars(instance).items():
        is_changed_key = name in values and remade[name] != value
        is_added = name not in remade and not is_cached_property(part.cls, name)
        if is_changed_key or is_added:
            raise ValueError(f"{part.name}: `{name}` was changed after the instance was made; give it as a key")
    return values


def _decorator(cls: Any, name: str | None, is_score: bool) -> Any:
    def register(cls: Class) -> Class:
        Part(cls, name, is_score).register()
        return cls

    return register if cls is None else register(cls)


@overload
def strategy(cls: Class, /) -> Class: ...
@overload
def strategy(*, name: str) -> Callable[[Class], Class]: ...
@dataclass_transform()
def strategy(cls: type | None = None, /, *, name: str | None = None) -> Any:
    """Makes a class a dataclass, and a strategy under its name in snake case.

    Its fields are its keys, and its docstring is its help. It has any of these methods:

    - `bind(self, vocabulary)` prepares for a model. Only this and `__post_init__` may change `self`.
    - `start(self, path)` returns the state at the end of the prompt. Without it, the state is `None`.
    - `adjust(self, state, path, next)` shapes the candidates for the next token.
    - `accept(self, state, path, step)` hears the token drawn, and may change the state in place. A `Detector`
      may return a `Match`.
    - `needs(self)`, `mask(self, state)`, `may_end(self, state, path)`, `lookahead(self)` and
      `is_undecided(self, state)` are as in Rust.

    A rewind restores the state, so there is nothing to undo.
    """
    return _decorator(cls, name, is_score=False)


@overload
def scorer(cls: Class, /) -> Class: ...
@overload
def scorer(*, name: str) -> Callable[[Class], Class]: ...
@dataclass_transform()
def scorer(cls: type | None = None, /, *, name: str | None = None) -> Any:
    """As `strategy`, for a search's `score=NAME`.

    Its `score(self, texts)` gets a list of `Draft`s, and returns the log of each one's score. Minus infinity
    rules a text out. One that has not ended gets a forecast, or 0.
    """
    return _decorator(cls, name, is_score=True)
