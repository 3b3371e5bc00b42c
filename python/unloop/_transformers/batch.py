"""The cache of several texts as transformers wants it: one row each, padded on the left so that their ends line up."""

import copy
import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import torch
from transformers import cache_utils

#: The kinds of layer that can be rearranged, each with the one that is used for it. A sliding window's keys are
#: all kept, so that a text can be cut anywhere; the model's mask still hides the old ones.
LAYERS = {
    cache_utils.DynamicLayer: cache_utils.DynamicLayer,
    cache_utils.DynamicSlidingWindowLayer: cache_utils.DynamicLayer,
    cache_utils.LinearAttentionLayer: cache_utils.LinearAttentionLayer,
    cache_utils.LinearAttentionAndFullAttentionLayer: cache_utils.LinearAttentionAndFullAttentionLayer,
    cache_utils.LinearAttentionAndSlidingWindowAttentionLayer: cache_utils.LinearAttentionAndFullAttentionLayer,
    cache_utils.DummyLayer: cache_utils.DummyLayer,
}
_STATES = ("conv_states", "recurrent_states")
_FLAGS = ("is_conv_states_initialized", "is_recurrent_states_initialized", "has_previous_state", "conv_kernel_size")
_LEAST_SPARE = 32


def has_keys(layer: Any) -> bool:
    return getattr(layer, "keys", None) is not None


def is_recurrent(layer: Any) -> bool:
    return isinstance(layer, cache_utils.LinearAttentionLayer)


class Batch(cache_utils.DynamicCache):
    """Keys and values are written into spare columns, where transformers would copy them all at every step."""

    def __init__(self, like: Sequence[Any], rows: int, width: int = 0) -> None:
        layers = []
        for layer in like:
            kind = LAYERS[type(layer)]
            layers.append(kind(number_of_states=layer.number_of_states) if is_recurrent(layer) else kind())
        cache_utils.Cache.__init__(self, layers=layers)
        self.rows = rows
        #: How many columns are in use.
        self.width = width
        self._buffers: dict[tuple[int, str], Any] = {}

    def update(self, key_states: Any, value_states: Any, layer_idx: int, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        layer = self.layers[layer_idx]
        held = layer.keys.shape[-2] if has_keys(layer) else 0
        for name, new in ("keys", key_states), ("values", value_states):
            self._widen(layer_idx, name, held + new.shape[-2], new)[..., held:, :] = new
        return layer.keys, layer.values

    def _widen(self, index: int, name: str, width: int, like: Any) -> Any:
        """Gives a layer's keys or values `width` columns, and returns them. New ones are zeros."""
        layer, buffer = self.layers[index], self._buffers.get((index, name))
        if buffer is None or buffer.shape[-2] < width:
            old, spare = getattr(layer, name), max(_LEAST_SPARE, width // 8)
            buffer = like.new_zeros((self.rows, *like.shape[1:-2], width + spare, like.shape[-1]))
            if old is not None:
                buffer[..., : old.shape[-2], :] = old
            self._buffers[index, name] = buffer
        setattr(layer, name, buffer[..., :width, :])
        layer.is_initialized = True
        return getattr(layer, name)


@dataclasses.dataclass(frozen=True)
class Place:
    """Where a text's cache is. Columns are never written twice, so many places can share them."""

    batch: Batch
    row: int
    end: int
    length: int
    #: The batch and row that have its recurrent states, which do change in place.
    states: tuple[Batch, int]

    def cut(self, length: int) -> "Place":
        return dataclasses.replace(self, end=self.end - self.length + length, length=length)


def fills_batch(places: Sequence[Place | None]) -> bool:
    """Whether these are the rows of one batch, in order and as it stands, so that it can simply go on."""
    batch = places[0].batch if places[0] else None
    return (
        batch is not None
        and batch.rows == len(places)
        and all(
            place and place.batch is batch and place.states[0] is batch and (place.row, place.end) == (row, batch.width)
            for row, place in enumerate(places)
        )
    )


def gather(like: Sequence[Any], places: Sequence[Place | None], with_keys: bool = True) -> Batch:
    """A new batch with a copy of each place. `None` is a text with no tokens yet."""
    batch = Batch(like, len(places), max(place.length if place else 0 for place in places))
    runs = _runs(places)
    if not runs:
        return batch
    for index, layer in enumerate(batch.layers):
        if with_keys and has_keys(like[index]):
            for name in "keys", "values":
                columns = batch._widen(index, name, batch.width, getattr(like[index], name))
                for row, count, first, length in runs:
                    source = getattr(first.batch.layers[index], name)[first.row : first.row + count]
                    columns[row : row + count, ..., -length:, :] = source[..., first.end - length : first.end, :]
        if is_recurrent(layer):
            sources = [(place.states[0].layers[index], place.states[1]) for place in places if place]
            _gather_states(layer, sources, batch.width)
    return batch


def _runs(places: Sequence[Place | None]) -> list[tuple[int, int, Place, int]]:
    """Rows that lie together, and so take one copy: the first one, their count, its place and their greatest length."""
    filled = [(row, place) for row, place in enumerate(places) if place]
    runs = []
    for _, group in itertools.groupby(filled, lambda pair: (id(pair[1].batch), pair[1].end, pair[1].row - pair[0])):
        run = list(group)
        runs.append((run[0][0], run[-1][0] - run[0][0] + 1, run[0][1], max(place.length for _, place in run)))
    return runs


def _gather_states(layer: Any, sources: list[tuple[Any, int]], width: int) -> None:
    first = sources[0][0]
    layer.dtype, layer.device = first.dtype, first.device
    layer.cumulative_length_linear = torch.full_like(first.cumulative_length_linear, width)
    for name in _FLAGS:
        setattr(layer, name, copy.copy(getattr(first, name)))
    for name in _STATES:
        for key, state in getattr(first, name).items():
            if state is not None:
                getattr(layer, name)[key] = torch.stack([getattr(source, name)[key][row] for source, row in sources])
