"""The ways to give a model: by its name, as a `Model`, or as an object of transformers'."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any, Literal

from . import _native
from ._settings import File

Precision = Literal["checkpoint", "f32", "int8"]
Device = Literal["auto", "cpu", "cuda", "wgpu"]


class Model:
    """A model that stays loaded between calls: a Hub name, a folder, a file, or `transformers:NAME`."""

    def __init__(self, name: File, *, precision: Precision = "checkpoint", device: Device = "auto") -> None:
        self.name = os.fspath(name)
        self._loaded = _native.Model(self.name, precision, device)

    def __repr__(self) -> str:
        return f"Model({self.name!r})"


@contextlib.contextmanager
def named(model: Any, tokenizer: Any) -> Iterator[str]:
    """A name that the engine can load the model by, for the time being."""
    if isinstance(model, str | os.PathLike):
        yield os.fspath(model)
    elif isinstance(model, Model):
        raise TypeError("a run loads its models itself; give the model's name")
    elif hasattr(model, "named_modules"):
        from . import _transformers

        with _transformers.lent(model, tokenizer) as name:
            yield name
    else:
        raise TypeError(f"give a model's name, or a model of transformers', not a {type(model).__name__}")


@contextlib.contextmanager
def loaded(model: Any, tokenizer: Any, precision: Precision | None, device: Device | None) -> Iterator[_native.Model]:
    if tokenizer is not None and isinstance(model, str | os.PathLike | Model):
        raise TypeError("`tokenizer` goes with a model of transformers' that is already in memory")
    if not isinstance(model, Model):
        with named(model, tokenizer) as name:
            yield _native.Model(name, precision or "checkpoint", device or "auto")
    elif precision or device:
        raise TypeError("the model is loaded already; give `precision` and `device` to unloop.Model")
    else:
        yield model._loaded
