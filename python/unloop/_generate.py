"""Texts for a list of prompts, with no run folder."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from . import _native, _plugins
from ._models import Device, Model, Precision, loaded
from ._reporter import Reporter
from ._settings import File, listed, to_json, without_none
from ._texts import Text, Texts

Prompt = str | Sequence[int] | Sequence[Mapping[str, str]]


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during `generate`, with the texts that were finished by then."""

    def __init__(self, texts: Texts) -> None:
        super().__init__(f"{len(texts)} texts were finished; they are in this exception's `texts`")
        self.texts = texts


def generate(
    model: File | Model | Any,
    prompts: str | Iterable[Prompt],
    strategies: str | Iterable[object] = (),
    *,
    max_tokens: int = 200,
    max_draws: int | None = None,
    seed: int | None = None,
    seeds: Iterable[int] | None = None,
    eos: Literal["stop", "ban"] = "stop",
    stop: str | Iterable[str] = (),
    chat: bool = False,
    system: str | None = None,
    template_args: Mapping[str, Any] | None = None,
    trace: bool = False,
    plugins: File | Iterable[File] = (),
    tokenizer: Any = None,
    precision: Precision | None = None,
    device: Device | None = None,
    batch: int | None = None,
    kv_memory: int | None = None,
    progress: bool = True,
) -> Texts:
    """Writes a text for each prompt and seed.

    Args:
        model: A name as on the command line, a `Model`, or a model of transformers' that is already in memory.
        prompts: Each is text, a list of token ids, or a chat's messages with `role` and `content`.
        strategies: The chain, in order. Each link is as in an experiment file, such as `"top_p:0.9"` or
            `{"use": "top_p", "p": 0.9}`, or is an instance of a class with `@unloop.strategy`.
        max_tokens: The most tokens to keep.
        max_draws: The draws after which nothing rewinds. Unset, it is 8 x `max_tokens` + 64.
        seed: Chooses the random draws. Unset, it is 0.
        seeds: Several of those, for several texts from each prompt.
        eos: Whether end-of-sequence ends a text, or is never drawn.
        stop: A text ends just before any of these.
        chat: Takes each text as the user's message, in the model's chat template.
        system: A system message. It implies `chat`.
        template_args: Variables for the chat template.
        trace: Keeps every draw, in each text's `record["trace"]`.
        plugins: Python files of strategies and scores to load first.
        tokenizer: For a model in memory. Unset, it is the one saved with the model.
        precision: The model's arithmetic.
        device: Where it runs.
        batch: How many different texts share a pass of the model.
        kv_memory: The most bytes of KV cache.
        progress: Shows a bar, if the call takes over a second.

    A text whose strategy raises has the finish `error`, and a warning shows the traceback.
    """
    if seed is not None and seeds is not None:
        raise TypeError("give `seed` or `seeds`, not both")
    if isinstance(prompts, os.PathLike | Mapping) or hasattr(prompts, "columns"):
        raise TypeError("`prompts` takes a list, or one column of a data frame; `unloop.run` reads files and tables")
    for plugin in listed(plugins):
        _plugins.load(plugin)
    chain = without_none(listed(strategies))
    # A mistake in the chain should not have to wait for the model.
    _native.chooses_token(to_json(chain))
    request = {
        "prompts": [_as_chat(prompt, system) if chat or system is not None else prompt for prompt in listed(prompts)],
        "strategies": chain,
        "seeds": [seed or 0] if seeds is None else listed(seeds),
        "max_tokens": max_tokens,
        "max_draws": max_draws,
        "eos": eos,
        "stop": listed(stop),
        "trace": trace,
        "template_args": template_args or {},
        "engine": {"batch": batch, "kv_memory": kv_memory},
    }

    finished: list[tuple[int, str]] = []
    try:
        with loaded(model, tokenizer, precision, device) as engine, Reporter(progress) as reporter:
            _native.generate(engine, to_json(request), reporter, finished)
    except KeyboardInterrupt:
        raise Interrupted(_in_order(finished)) from None
    texts = _in_order(finished)
    if errors := [text.error for text in texts if text.error]:
        message = f"{len(errors)} of {len(texts)} texts failed. The first:\n{errors[0]}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return texts


def _as_chat(prompt: Any, system: str | None) -> list[Any]:
    opening = [] if system is None else [{"role": "system", "content": system}]
    return opening + ([{"role": "user", "content": prompt}] if isinstance(prompt, str) else list(prompt))


def _in_order(finished: list[tuple[int, str]]) -> Texts:
    return Texts(Text._from_json(line) for _, line in sorted(finished))
