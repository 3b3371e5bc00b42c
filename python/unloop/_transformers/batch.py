"""The cache of several texts as transformers wants it: one row each, padded on the left so that their ends line up."""

import collections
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
_LEAST_SPARE_COLUMNS = 64


def has_keys(layer: Any) -> bool:
    return getattr(layer, "keys", None) is not None


def is_recurrent(layer: Any) -> bool:
    return isinstance(layer, cache_utils.LinearAttentionLayer)


def _states(layer: Any) -> list[tuple[str, int, Any]]:
    """Each of its recurrent states, with the name of the dict that holds it and its key there."""
    all_states = [(name, key, state) for name in _STATES for key, state in getattr(layer, name, {}).items()]
    return [(name, key, state) for name, key, state in all_states if state is not None]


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
        """Gives a layer's keys or values `width` columns, and returns them. New ones are not set."""
        layer, buffer = self.layers[index], self._buffers.get((index, name))
        if buffer is None or buffer.shape[-2] < width:
            old, spare = getattr(layer, name), max(_LEAST_SPARE_COLUMNS, width // 8)
            buffer = like.new_empty((self.rows, *like.shape[1:-2], width + spare, like.shape[-1]))
            if old is not None:
                buffer[..., : old.shape[-2], :] = old
            self._buffers[index, name] = buffer
        setattr(layer, name, buffer[..., :width, :])
        layer.is_initialized = True
        return getattr(layer, name)

    def put(self, rows: Sequence[int], other: "Batch") -> None:
        """Overwrites these rows with those of a batch that is no wider."""
        for layer, source in zip(self.layers, other.layers, strict=True):
            if has_keys(source):
                for name in "keys", "values":
                    getattr(layer, name)[rows, ..., -other.width :, :] = getattr(source, name)
            for states, key, state in _states(layer):
                state[rows] = getattr(source, states)[key]

    def shrink(self, rows: int, width: int) -> None:
        """Keeps the first rows and the last columns, without a copy."""
        for (index, name), buffer in self._buffers.items():
            self._buffers[index, name] = buffer[:rows, ..., self.width - width :, :]
            self._widen(index, name, width, buffer)
        for layer in filter(is_recurrent, self.layers):
            layer.cumulative_length_linear.fill_(width)
            for states, key, state in _states(layer):
                getattr(layer, states)[key] = state[:rows]
        self.rows, self.width = rows, width


@dataclasses.dataclass(frozen=True)
class Place:
    """Where a text's cache is. Many places can share a row, until its batch is next used."""

    batch: Batch
    row: int
    #: The column after its last token.
    end: int
    length: int
    #: The batch and row that have its recurrent states: its own, or a checkpoint's.
    states: tuple[Batch, int]

    def cut(self, length: int) -> "Place":
        return dataclasses.replace(self, end=self.end - self.length + length, length=length)

    @property
    def is_in_line(self) -> bool:
        """Whether it is its row as that stands, and so can go on where it is."""
        return self.end == self.batch.width and self.states[0] is self.batch


def reusable_batch(places: Sequence[Place | None]) -> Batch | None:
    """The batch in which most of these can go on where they are, if it has room for them all."""
    filled = [place for place in places if place]
    counts = collections.Counter(id(place.batch) for place in filled if place.is_in_line)
    target = max((place.batch for place in filled), key=lambda batch: counts[id(batch)], default=None)
    if target is None or not counts or len(filled) < len(places):
        return None
    return target if len(places) <= target.rows and all(place.length <= target.width for place in filled) else None


def line_up(target: Batch, places: Sequence[Place]) -> list[int]:
    """Makes `target` the batch of just these places, and returns their rows. Only those out of line are copied."""
    free = set(range(len(places)))
    rows = {}
    for index, place in enumerate(places):
        if place.batch is target and place.is_in_line and place.row in free:
            rows[index] = place.row
            free.remove(place.row)
    if moving := [index for index in range(len(places)) if index not in rows]:
        rows |= zip(moving, sorted(free), strict=True)
        target.put(sorted(free), gather(target.layers, [places[index] for index in moving]))
    width = max(place.length for place in places)
    if (len(places), width) != (target.rows, target.width):
        target.shrink(len(places), width)
    return [rows[index] for index in range(len(places))]


def gather(like: Sequence[Any], places: Sequence[Place | None], with_keys: bool = True) -> Batch:
    """A new batch with a copy of each place. `None` is a text with no tokens yet."""
    batch = Batch(like, len(places), max(place.length if place else 0 for place in places))
    runs = _runs(places)
    if not runs:
        return batch
    for index, layer in enumerate(batch.layers):
        if with_keys and has_keys(like[index]):
            for name in "keys", "values":
                columns = batch._widen(index, name, batch.width, getattr(like[index], name)).zero_()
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
    for name, key, _ in _states(first):
        getattr(layer, name)[key] = torch.stack([getattr(source, name)[key][row] for source, row in sources])
