"""Metrics that are written as functions."""

import dataclasses
import sys
from collections.abc import Callable
from typing import Any, Literal, TypeVar, overload

from . import _native
from ._errors import describe


@dataclasses.dataclass(frozen=True)
class Sample:
    """A text as a metric sees it. What is not known is empty."""

    text: str
    tokens: list[int]
    prompt: str
    fields: dict[str, str]
    """The parts of a templated prompt."""
    earlier: list[str]
    """What the same arm wrote earlier in the conversation."""
    is_correct: bool | None


Function = TypeVar("Function", bound=Callable[[Sample], float | None])
Goal = Literal["lower", "higher", "neither"]

_names: set[str] = set()


@overload
def metric(function: Function, /) -> Function: ...
@overload
def metric(
    *, name: str | None = None, goal: Goal = "neither", whole_text: bool = False
) -> Callable[[Function], Function]: ...
def metric(
    function: Any = None, /, *, name: str | None = None, goal: Goal = "neither", whole_text: bool = False
) -> Any:
    """Adds a function of a `Sample` to every report and `score`, as the mean of its values.

    It returns a number, or `None` for a text that has none. `goal` says which way is better. Texts are cut to a
    common length before arms are compared, unless `whole_text` is set. Reports show its docstring.
    """

    def register(function: Function) -> Function:
        own_name = name or function.__name__
        about = " ".join((function.__doc__ or "").split())
        _native.add_metric(own_name, about, goal, whole_text, own_name not in _names, _guarded(own_name, function))
        _names.add(own_name)
        return function

    return register if function is None else register(function)


def _guarded(name: str, function: Callable[[Sample], float | None]) -> Callable[..., float | None]:
    shown: set[type] = set()

    def measure(text: str, tokens: list[int], prompt: str, fields: list[tuple[str, str]], *others: Any) -> float | None:
        try:
            value = function(Sample(text, tokens, prompt, dict(fields), *others))
            return None if value is None else float(value)
        except Exception as error:
            if type(error) not in shown:
                shown.add(type(error))
                print(f"`{name}` is left blank for each text where it fails:\n{describe(error)[0]}", file=sys.stderr)
            return None

    return measure
