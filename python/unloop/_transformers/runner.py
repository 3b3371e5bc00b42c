"""Calls a model, whatever its architecture names its arguments."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
import transformers

from .batch import LAYERS, Batch, has_keys, is_recurrent

_CACHE_NAMES = ("cache", "past_key_values", "cache_params")


class Runner:
    def __init__(self, model: Any, vocabulary_size: int) -> None:
        self.model = model
        self._size = vocabulary_size
        base = model.get_base_model() if hasattr(model, "get_base_model") else model
        self._takes = inspect.signature(getattr(base, "_orig_mod", base).forward).parameters
        self._cache_name = next((name for name in _CACHE_NAMES if name in self._takes), None)

        probe = torch.zeros((1, 2), dtype=torch.long, device=model.device)
        with torch.inference_mode():
            output = model(input_ids=probe, use_cache=True, output_hidden_states=True)
        self.hidden_size: int = output.hidden_states[-1].shape[-1]
        cache = next((value for value in output.values() if isinstance(value, transformers.Cache)), None)
        #: The layers of its cache, or `None` if that is of a kind that cannot be rearranged.
        self.layers = cache.layers if cache is not None and self._can_rearrange(cache, probe.shape[1]) else None

        attention = [layer for layer in self.layers or [] if has_keys(layer)]
        self.bytes_per_token: int = (
            sum(layer.keys.nbytes + layer.values.nbytes for layer in attention) // probe.shape[1]
        )
        self.is_recurrent = any(map(is_recurrent, self.layers or []))
        self._has_attention = bool(attention)
        #: Whether texts of different lengths can share a pass.
        self.can_pad = self.layers is not None and (not attention or "position_ids" in self._takes)

    def _can_rearrange(self, cache: Any, length: int) -> bool:
        adapters = getattr(self.model, "peft_config", {}).values()
        # These look at the whole text on each call.
        if any(one.is_prompt_learning or getattr(one, "alora_invocation_tokens", None) for one in adapters):
            return False
        is_usual = type(cache) is transformers.DynamicCache and all(type(layer) in LAYERS for layer in cache.layers)
        return (
            bool(self._cache_name)
            and is_usual
            and all(layer.keys.shape[-2] == length for layer in cache.layers if has_keys(layer))
        )

    def run(
        self, texts: Sequence[Sequence[int]], count: int, batch: Batch | None, logits: int, wants_states: bool
    ) -> tuple[Any, Any]:
        """Reads the last `count` tokens of each text, after those in its row of the batch.

        Returns the last `logits` rows of each, and all the hidden states if they are wanted, as NumPy arrays.
        """
        device = self.model.device
        tokens = [[0] * (count - len(text)) + list(text[-count:]) for text in texts]
        inputs = {"input_ids": torch.tensor(tokens, device=device), "use_cache": batch is not None}
        if batch is not None and self._cache_name:
            batch.width += count
            inputs[self._cache_name] = batch
            padding = batch.width - torch.tensor([[len(text)] for text in texts], device=device)
            positions = torch.arange(batch.width, device=device) - padding
            if self._has_attention:
                inputs["attention_mask"] = (positions >= 0).long()
            if "position_ids" in self._takes:
                inputs["position_ids"] = positions[:, -count:].clamp(min=0)
        if "logits_to_keep" in self._takes:
            inputs["logits_to_keep"] = max(logits, 1)
        output = self.model(**inputs, output_hidden_states=wants_states)
        rows = output.logits[:, -max(logits, 1) :, : self._size]
        states = output.hidden_states[-1][:, -count:] if wants_states else rows[:, :0]
        return rows.float().cpu().numpy(), states.float().cpu().numpy()
