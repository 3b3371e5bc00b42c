"""What identifies a model's weights and arithmetic, so that a run reuses no text after they change."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers

from .._fingerprint import fingerprint
from .sequences import Sequences

_LIBRARIES = ("accelerate.", "bitsandbytes.", "functools", "peft.", "torch.", "transformers.")


def provenance(sequences: Sequences, tokenizer_digest: str) -> dict[str, str]:
    model = sequences.runner.model
    digest = hashlib.sha256(tokenizer_digest.encode())
    settings = model.config.to_dict() | {"_name_or_path": None, "transformers_version": None}
    # Each of PEFT's layers has these switches, which change its output and no weight.
    switches = ["scaling", "active_adapters", "disable_adapters"]
    adapted = [layer for layer in model.modules() if hasattr(layer, "base_layer")]
    adapters = [[getattr(layer, name, None) for name in switches] for layer in adapted]
    digest.update(json.dumps([settings, adapters, _patches(model)], default=str).encode())
    for name, weight in model.state_dict().items():
        digest.update(name.encode())
        for tensor in _plain_tensors(weight):
            digest.update(tensor.detach().reshape(-1).contiguous().view(torch.uint8).cpu().numpy())

    code = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))))
    facts = {
        "digest": digest.hexdigest()[:32],
        "kernels": f"torch {torch.__version__} on {model.device.type}",
        "code": f"{code.hexdigest()} {transformers.__version__}",
    }
    revision = getattr(model.config, "_commit_hash", None)
    return facts | ({"revision": revision} if revision else {})


def _patches(model: Any) -> list[tuple[str, str]]:
    """The author's forward hooks and replaced methods, such as those that steer it, and its layers' own code."""
    modules, patches = dict(model.named_modules()), []
    for name, module in modules.items():
        code = [*module._forward_pre_hooks.values(), *module._forward_hooks.values(), module.forward]
        functions = [getattr(function, "__func__", function) for function in code]
        # Libraries add hooks of their own as a model is used.
        own = [one for one in functions if not getattr(one, "__module__", "").startswith(_LIBRARIES)]
        if own:
            patches.append((name, fingerprint(own, known=modules.values())))
    return patches


def _plain_tensors(weight: Any) -> Iterator[Any]:
    """A quantised weight may be made of several, and one that is offloaded has no values here."""
    if hasattr(weight, "__tensor_flatten__"):
        for name in weight.__tensor_flatten__()[0]:
            yield from _plain_tensors(getattr(weight, name))
    elif isinstance(weight, torch.Tensor) and not weight.is_meta:
        yield weight
