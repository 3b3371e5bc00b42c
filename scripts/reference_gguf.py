#!/usr/bin/env python3
"""Writes tests/models/gguf: tiny random GGUF files, and the greedy tokens that llama.cpp's server gives for them.

Usage: reference_gguf.py LLAMA_SERVER. It needs the `gguf` package.
"""

import json
import sys
import urllib.request
from pathlib import Path

import gguf
import numpy as np

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "benches"))
from llama_server import serve  # noqa: E402

FOLDER = ROOT / "tests/models/gguf"
WIDTH, INNER, LAYERS = 32, 64, 2
PIECES = ["<unk>", "<s>", "</s>"] + [f"<0x{byte:02X}>" for byte in range(256)] + ["▁"]
KINDS = [gguf.TokenType.UNKNOWN] + [gguf.TokenType.CONTROL] * 2 + [gguf.TokenType.BYTE] * 256 + [gguf.TokenType.NORMAL]
TEMPLATE = "{{ bos_token }}{% for message in messages %}{{ message.content + eos_token }}{% endfor %}"

Shapes = dict[str, tuple[int, ...]]
LLAMA: Shapes = {
    "attn_norm.weight": (WIDTH,),
    "attn_q.weight": (WIDTH, WIDTH),
    "attn_k.weight": (WIDTH // 2, WIDTH),
    "attn_v.weight": (WIDTH // 2, WIDTH),
    "attn_output.weight": (WIDTH, WIDTH),
    "ffn_norm.weight": (WIDTH,),
    "ffn_gate.weight": (INNER, WIDTH),
    "ffn_up.weight": (INNER, WIDTH),
    "ffn_down.weight": (WIDTH, INNER),
}
GEMMA_3: Shapes = LLAMA | {
    "attn_q_norm.weight": (WIDTH // 2,),
    "attn_k_norm.weight": (WIDTH // 2,),
    "post_attention_norm.weight": (WIDTH,),
    "post_ffw_norm.weight": (WIDTH,),
}
MAMBA: Shapes = {
    "attn_norm.weight": (WIDTH,),
    "ssm_in.weight": (2 * INNER, WIDTH),
    "ssm_conv1d.weight": (INNER, 4),
    "ssm_conv1d.bias": (INNER,),
    "ssm_x.weight": (2 + 2 * 16, INNER),
    "ssm_dt.weight": (INNER, 2),
    "ssm_dt.bias": (INNER,),
    "ssm_a": (INNER, 16),
    "ssm_d": (INNER,),
    "ssm_out.weight": (WIDTH, INNER),
}
ATTENTION = {"feed_forward_length": INNER, "attention.head_count": 2, "attention.head_count_kv": 1}
STATE = {"ssm.conv_kernel": 4, "ssm.inner_size": INNER, "ssm.state_size": 16, "ssm.time_step_rank": 2}
MODELS: dict[str, tuple[Shapes, dict[str, int]]] = {
    "llama": (LLAMA, ATTENTION),
    "gemma3": (GEMMA_3, ATTENTION | {"attention.sliding_window": 16}),
    "mamba": (MAMBA, STATE | {"feed_forward_length": 0, "attention.head_count": 0}),
}


def write(name: str) -> Path:
    block, sizes = MODELS[name]
    path, rng = FOLDER / f"{name}.gguf", np.random.default_rng(0)
    out = gguf.GGUFWriter(path, name)
    for key, size in (sizes | {"context_length": 8192, "embedding_length": WIDTH, "block_count": LAYERS}).items():
        out.add_uint32(f"{name}.{key}", size)
    out.add_layer_norm_rms_eps(1e-5)
    out.add_tokenizer_model("llama")
    out.add_token_list(PIECES)
    out.add_token_scores([0.0] * len(PIECES))
    out.add_token_types(KINDS)
    out.add_chat_template(TEMPLATE)

    shapes: Shapes = {f"{table}.weight": (len(PIECES), WIDTH) for table in ("token_embd", "output")}
    shapes["output_norm.weight"] = (WIDTH,)
    shapes |= {f"blk.{layer}.{tensor}": shape for layer in range(LAYERS) for tensor, shape in block.items()}
    for tensor, shape in shapes.items():
        values = rng.normal(1 if "norm" in tensor else 0, 0.2, shape).astype(np.float32)
        if name == "llama" and len(shape) == 2:
            kind = gguf.GGMLQuantizationType.Q8_0
            out.add_tensor(tensor, gguf.quantize(values, kind), raw_dtype=kind)
        else:
            out.add_tensor(tensor, -np.abs(values) if tensor.endswith("ssm_a") else values)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
    return path


def greedy(server: Path, model: Path) -> list[int]:
    body = {"prompt": "The ferry", "n_predict": 24, "top_k": 1, "ignore_eos": True, "return_tokens": True}
    with serve(server, ["-m", model]) as url:
        reply = urllib.request.urlopen(f"{url}/completion", json.dumps(body).encode())
        return json.load(reply)["tokens"]


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    expected = {name: greedy(Path(sys.argv[1]), write(name)) for name in MODELS}
    (FOLDER / "expected.json").write_text(json.dumps(expected) + "\n")
