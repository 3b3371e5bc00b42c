"""The tests that every strategy and every model must pass. They raise `AssertionError`."""

from typing import Any

from . import _native
from ._models import loaded
from ._settings import to_json


def check_strategy(*strategies: object) -> None:
    """The detour test, for one strategy or a chain.

    On a toy model, a text that wanders off and is rewound must match one that went straight, in its states,
    logits and matches. Each strategy must also act at least once, or that would prove nothing.
    """
    _native.check_chain(to_json(strategies))


def check_model(model: Any, tokenizer: Any = None, *, tolerance: float = 1e-3) -> None:
    """Whatever rewinds, forks and batches lead to a text, its logits equal those of reading it straight through."""
    with loaded(model, tokenizer, None, None) as engine:
        _native.check_model(engine, tolerance)
