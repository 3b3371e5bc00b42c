"""From a name or an object to a model, a tokenizer and the facts that the engine plans by."""

import contextlib
import dataclasses
import hashlib
import importlib.util
import json
import os
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers

from .._errors import Mistake
from .runner import Runner
from .sequences import Sequences

#: Each model in memory with its tokenizer, by the name that it has been given.
_lent: dict[str, tuple[Any, Any]] = {}


@dataclasses.dataclass
class Outline:
    keeper: tempfile.TemporaryDirectory[str]
    folder: str
    size: int
    context: int | None


@dataclasses.dataclass
class Loaded:
    sequences: Sequences
    outline: Outline
    tokenizer_digest: str
    hidden_size: int
    bytes_per_token: int
    spare_bytes: int | None


@contextlib.contextmanager
def lent(model: Any, tokenizer: Any) -> Iterator[str]:
    """Names a model in memory, with its dropout off for the time being."""
    origin = model.config.name_or_path
    if tokenizer is None and not origin:
        raise TypeError("this model was not loaded from anywhere, so give its `tokenizer` too")
    name = f"{Path(origin).name or type(model).__name__} (in memory)"
    while name in _lent:
        name += "'"
    if tokenizer is None:
        tokenizer = transformers.AutoTokenizer.from_pretrained(origin)
    modes = [(module, module.training) for module in model.modules()]
    _lent[name] = model.eval(), tokenizer
    try:
        yield f"transformers:{name}"
    finally:
        del _lent[name]
        for module, is_training in modes:
            module.training = is_training


class Checkpoint:
    """A model or an adapter, in a folder or on the Hub."""

    def __init__(self, name: str) -> None:
        path, _, revision = (name, "", "") if os.path.exists(name) else name.partition("@")
        self.own = {"pretrained_model_name_or_path": path, "revision": revision or None, "trust_remote_code": False}
        self.base = self.own
        adapter = transformers.utils.find_adapter_config_file(path, revision=revision or None)
        if adapter:
            if not importlib.util.find_spec("peft"):
                raise Mistake("it has an adapter; run pip install peft")
            settings = json.loads(Path(adapter).read_text())
            base = {"pretrained_model_name_or_path": settings["base_model_name_or_path"]}
            self.base = self.own | base | {"revision": settings.get("revision")}
        self.has_adapter = bool(adapter)
        has_tokenizer = not adapter or transformers.utils.has_file(
            path, "tokenizer_config.json", revision=revision or None
        )
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(**(self.own if has_tokenizer else self.base))

    def outline(self) -> Outline:
        config = transformers.AutoConfig.from_pretrained(**self.base)
        try:
            generation = transformers.GenerationConfig.from_pretrained(
                self.base["pretrained_model_name_or_path"], revision=self.base["revision"]
            )
        except OSError:
            generation = transformers.GenerationConfig.from_model_config(config)
        # An adapter that adds tokens brings their embeddings.
        return _outline(config, generation, self.tokenizer, len(self.tokenizer) if self.has_adapter else 0)

    def model(self, is_f32: bool, device: str) -> Any:
        if device == "wgpu" or (device == "cuda" and not torch.cuda.is_available()):
            raise Mistake(f"torch has no {device} device here")
        placement = {} if device == "cpu" or not torch.accelerator.is_available() else {"device_map": "auto"}
        model = transformers.AutoModelForCausalLM.from_pretrained(
            **self.base, **placement, dtype=torch.float32 if is_f32 else "auto"
        )
        if self.has_adapter:
            import peft

            if len(self.tokenizer) > model.config.get_text_config().vocab_size:
                model.resize_token_embeddings(len(self.tokenizer))
            path, revision = self.own["pretrained_model_name_or_path"], self.own["revision"]
            model = peft.PeftModel.from_pretrained(model, path, revision=revision)
        return model.eval()


@contextlib.contextmanager
def _refusals() -> Iterator[None]:
    """These are how transformers says that there is no such model, or that it cannot load it."""
    try:
        yield
    except (OSError, ValueError, ImportError) as error:
        raise Mistake(str(error)) from None


def _outline(config: Any, generation: Any, tokenizer: Any, least_size: int = 0) -> Outline:
    """Saves the tokenizer as the engine's own loader reads one."""
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise Mistake("its tokenizer cannot be saved as a tokenizer.json; give one that can")
    text = config.get_text_config(decoder=True)
    keeper = tempfile.TemporaryDirectory()
    tokenizer.save_pretrained(keeper.name)
    ids = {
        "bos_token_id": tokenizer.bos_token_id if generation.bos_token_id is None else generation.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id if generation.eos_token_id is None else generation.eos_token_id,
        "suppress_tokens": generation.suppress_tokens,
    }
    Path(keeper.name, "config.json").write_text(json.dumps(ids))
    context = getattr(text, "max_position_embeddings", None) or getattr(text, "max_seq_len", None)
    return Outline(keeper, keeper.name, max(text.vocab_size, least_size), context if (context or 0) > 0 else None)


def outline(name: str) -> Outline:
    if name in _lent:
        model, tokenizer = _lent[name]
        return _outline(model.config, model.generation_config, tokenizer)
    with _refusals():
        return Checkpoint(name).outline()


def load(name: str, is_f32: bool, device: str) -> Loaded:
    if name in _lent:
        model, shape = _lent[name][0], outline(name)
        if (is_f32 and model.dtype != torch.float32) or device not in ("auto", model.device.type):
            raise Mistake("a model in memory runs as it is; change its precision or device with its `to`")
    else:
        with _refusals():
            checkpoint = Checkpoint(name)
            model, shape = checkpoint.model(is_f32, device), checkpoint.outline()
    runner = Runner(model, shape.size)
    if runner.layers is None:
        warnings.warn(f"{name} has a cache of its own kind, so each token reads its whole text again", stacklevel=1)
    return Loaded(
        Sequences(runner),
        shape,
        _digest_of(shape.folder),
        runner.hidden_size,
        runner.bytes_per_token,
        _spare_bytes(model),
    )


def _digest_of(folder: str) -> str:
    """Of all that decides how a text is tokenised and where it ends."""
    # Before this come the padding and truncation of the tokenizer's last call, which the engine ignores.
    _, _, rules = Path(folder, "tokenizer.json").read_bytes().partition(b'"added_tokens"')
    return hashlib.sha256(rules + Path(folder, "config.json").read_bytes()).hexdigest()[:32]


def _spare_bytes(model: Any) -> int | None:
    """Half of what is free on the model's GPUs, counting what torch holds but does not use."""
    devices = {weight.device for weight in model.parameters() if weight.device.type == "cuda"}
    free = [
        torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        for device in devices
    ]
    return min(free) * len(free) // 2 if free else None
