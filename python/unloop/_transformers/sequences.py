"""The engine's numbered sequences, kept in the rows of batches. It decides what to copy, cut and checkpoint."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from .batch import Batch, Place, gather, line_up, reusable_batch
from .runner import Runner


class Reading(NamedTuple):
    id: int
    tokens: Sequence[int]
    #: How many of the tokens the cache has already.
    held: int
    #: How many rows of each are wanted, for the last tokens.
    logits: int
    hidden_states: int

    @property
    def unread(self) -> int:
        return len(self.tokens) - self.held


class Sequences:
    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        #: An empty sequence has none.
        self._places: dict[int, Place] = {}

    def clear(self) -> None:
        self._places.clear()

    def copy(self, source: int, target: int) -> None:
        if source in self._places:
            self._places[target] = self._places[source]

    def cut(self, id: int, length: int) -> bool:
        if length == 0 or id not in self._places:
            self._places.pop(id, None)
        elif self.runner.is_recurrent:
            return False
        else:
            self._places[id] = self._places[id].cut(length)
        return True

    def checkpoint(self, id: int) -> Batch | None:
        return self._gather([self._places[id]], with_keys=False) if self.runner.is_recurrent else None

    def restore(self, id: int, checkpoint: Batch, length: int) -> None:
        self._places[id] = dataclasses.replace(self._places[id].cut(length), states=(checkpoint, 0))

    @torch.inference_mode()
    def read(self, tuples: list[tuple[int, bytes, int, int, int]]) -> list[tuple[list[Any], list[Any]]]:
        readings = [Reading(id, memoryview(tokens).cast("I"), *others) for id, tokens, *others in tuples]
        if self.runner.layers is None:
            readings = [reading._replace(held=0) for reading in readings]
        results = {}
        for group in self._groups(readings):
            logits, states = self._run(group)
            for reading, rows, own_states in zip(group, logits, states, strict=True):
                results[reading.id] = _last(rows, reading.logits), _last(own_states, reading.hidden_states)
        # One idle sequence would otherwise keep a whole old batch in memory.
        in_use = {id(self._places[key].batch) for key in results if key in self._places}
        self._move_out(
            [key for key, place in self._places.items() if id(place.batch) not in in_use and place.batch.rows > 1]
        )
        return [results[reading.id] for reading in readings]

    def _groups(self, readings: list[Reading]) -> list[list[Reading]]:
        """Those that can share a call of the model, without much of it going on padding."""

        def kind(reading: Reading) -> object:
            if not self.runner.can_pad:
                return reading.unread, reading.held
            if self.runner.is_recurrent:
                return reading.unread, reading.held > 0
            return (reading.unread - 1).bit_length()

        groups = defaultdict(list)
        for reading in readings:
            groups[kind(reading)].append(reading)
        return list(groups.values())

    def _run(self, group: list[Reading]) -> tuple[Any, Any]:
        """Also puts the group in the order of its results."""
        count = max(reading.unread for reading in group)
        logits, wants_states = max(one.logits for one in group), any(one.hidden_states for one in group)
        if self.runner.layers is None:
            return self.runner.run([reading.tokens for reading in group], count, None, logits, wants_states)

        # A text with fewer new tokens than the others reads some of its old ones again, in place of padding.
        for reading in group:
            if reading.unread < count:
                self.cut(reading.id, max(len(reading.tokens) - count, 0))
        places = [self._places.pop(reading.id, None) for reading in group]
        if (batch := reusable_batch(places)) is not None:
            self._move_out([key for key, place in self._places.items() if place.batch is batch])
            rows = line_up(batch, [place for place in places if place])
            group[:] = [reading for _, reading in sorted(zip(rows, group, strict=True))]
        else:
            batch = self._gather(places)
        results = self.runner.run([reading.tokens for reading in group], count, batch, logits, wants_states)
        for row, reading in enumerate(group):
            self._places[reading.id] = Place(batch, row, batch.width, len(reading.tokens), (batch, row))
        return results

    def _move_out(self, ids: list[int]) -> None:
        """Gives each sequence a batch of its own."""
        for key in ids:
            batch = self._gather([self._places[key]])
            self._places[key] = Place(batch, 0, batch.width, batch.width, (batch, 0))

    @torch.inference_mode()
    def _gather(self, places: Sequence[Place | None], with_keys: bool = True) -> Batch:
        return gather(self.runner.layers or [], places, with_keys)


def _last(rows: Any, count: int) -> list[Any]:
    return list(rows[len(rows) - count :])
