#!/usr/bin/env python3
"""Writes a Llama checkpoint with a byte-level tokenizer as a GGUF file in f32, for llama-server to serve.

Usage: to_gguf.py MODEL FILE, where MODEL is a Hub name. It needs gguf, safetensors and torch.
"""

import json
import sys
from pathlib import Path

import gguf
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file


def interleaved(weight: torch.Tensor, heads: int) -> torch.Tensor:
    """transformers rotates the two halves of a head, and llama.cpp its neighbouring pairs."""
    return weight.unflatten(0, (heads, 2, -1)).transpose(1, 2).flatten(0, 2)


def main(model: str, path: str) -> None:
    config, tokenizer = (
        json.loads(Path(hf_hub_download(model, name)).read_text()) for name in ("config.json", "tokenizer.json")
    )
    out = gguf.GGUFWriter(path, "llama")
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_block_count(config["num_hidden_layers"])
    out.add_head_count(config["num_attention_heads"])
    out.add_head_count_kv(config["num_key_value_heads"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    out.add_rope_freq_base(config["rope_theta"])

    ids = tokenizer["model"]["vocab"]
    pieces = sorted(ids, key=ids.get)
    special = {added["content"] for added in tokenizer["added_tokens"]}
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(pieces)
    out.add_token_types([gguf.TokenType.CONTROL if piece in special else gguf.TokenType.NORMAL for piece in pieces])
    out.add_token_merges(tokenizer["model"]["merges"])
    out.add_bos_token_id(config["bos_token_id"])
    out.add_eos_token_id(config["eos_token_id"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, weight in load_file(hf_hub_download(model, "model.safetensors")).items():
        count = heads.get(name.split(".")[-2])
        ordered = interleaved(weight, count) if count else weight
        out.add_tensor(names.get_name(name, try_suffixes=[".weight"]), ordered.float().numpy())

    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
