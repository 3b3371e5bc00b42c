#!/usr/bin/env python3
"""Writes tests/models: a tiny random model of each architecture, and what transformers makes of it.

It needs torch and transformers.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

ROOT = Path(__file__).resolve().parent.parent
SPECIAL = ["<s>", "</s>", "<turn>"]
VOCABULARY = 400
TEXTS = ["The ferry had not run for a week.", " two  spaces\n\nand 猫, ё, 🌊", "a</s>b"]
CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": " Hello, 猫 "}]
TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}{{ message.role }}\n{{ message.content | trim }}<turn>\n"
    "{% endfor %}{% if add_generation_prompt %}assistant\n{% endif %}"
)
#: The windows below end inside the first page of the KV cache, and just after it.
LENGTHS = [1, 9, 33, 36, 75]

SIZES = {
    "hidden_size": 24,
    "intermediate_size": 40,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
}
LLAMA_3 = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
GEMMA_3 = {
    "num_hidden_layers": 3,
    "head_dim": 16,
    "query_pre_attn_scalar": 10,
    "sliding_window": 8,
    "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
    "rope_parameters": {
        "sliding_attention": {"rope_type": "default", "rope_theta": 100.0},
        "full_attention": {"rope_type": "linear", "rope_theta": 1000.0, "factor": 4.0},
    },
}
YARN = {"rope_type": "yarn", "rope_theta": 500.0, "factor": 2.0, "original_max_position_embeddings": 256}
VISION = {"hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 16}
IDS = {"vocab_size": VOCABULARY, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}
QWEN_2 = {"use_sliding_window": True, "sliding_window": 8, "max_window_layers": 1}

#: By folder: the model type, its settings, the type of its weights, and its tokenizer's kind.
MODELS: dict[str, tuple[str, dict[str, Any], torch.dtype, str]] = {
    "gpt2": ("gpt2", {"n_embd": 24, "n_layer": 2, "n_head": 3, "n_positions": 512}, torch.float32, "bytes"),
    "llama": ("llama", SIZES | {"tie_word_embeddings": True}, torch.bfloat16, "bytes"),
    "llama3": ("llama", SIZES | {"head_dim": 16, "rope_parameters": LLAMA_3}, torch.float16, "bytes"),
    "mistral": ("mistral", SIZES | {"sliding_window": 34}, torch.bfloat16, "metaspace"),
    "qwen2": ("qwen2", SIZES | QWEN_2, torch.bfloat16, "bytes"),
    "qwen3": ("qwen3", SIZES | {"head_dim": 10}, torch.bfloat16, "bytes"),
    "gemma3": ("gemma3_text", SIZES | GEMMA_3, torch.bfloat16, "replace"),
    "gemma3-vision": (
        "gemma3",
        {"text_config": SIZES | GEMMA_3 | IDS, "vision_config": VISION, "mm_tokens_per_image": 1},
        torch.bfloat16,
        "replace",
    ),
    "yarn": ("qwen3", SIZES | {"head_dim": 16, "rope_parameters": YARN}, torch.bfloat16, "bytes"),
}


def train_tokenizer(kind: str) -> transformers.PreTrainedTokenizerFast:
    """Byte-level as in GPT-2, or with byte fallback and the spaces of Mistral or of Gemma."""
    lines = (ROOT / "datasets/stories.jsonl").read_text().splitlines()
    corpus = [json.loads(line)["prompt"] for line in lines]
    made = Tokenizer(models.BPE(byte_fallback=kind != "bytes"))
    if kind == "bytes":
        made.pre_tokenizer, made.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
        first, alphabet = SPECIAL, pre_tokenizers.ByteLevel.alphabet()
    else:
        made.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
        made.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
        first, alphabet = SPECIAL + [f"<0x{byte:02X}>" for byte in range(256)], []
    trainer = trainers.BpeTrainer(vocab_size=VOCABULARY - 2, special_tokens=first, initial_alphabet=alphabet)
    made.train_from_iterator(corpus, trainer)
    state = json.loads(made.to_str())
    made = Tokenizer.from_str(json.dumps(state | {"added_tokens": state["added_tokens"][: len(SPECIAL)]}))
    if kind == "replace":
        made.normalizer, made.pre_tokenizer = normalizers.Replace(" ", "▁"), None
    if kind != "bytes":
        made.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=made, bos_token="<s>", eos_token="</s>", chat_template=TEMPLATE
    )


def expected(folder: Path, tokenizer: transformers.PreTrainedTokenizerFast) -> dict[str, Any]:
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    tokens = torch.randint(len(SPECIAL), VOCABULARY, (1, max(LENGTHS)))
    logits = model(tokens).logits[0]
    prompt = tokenizer(TEXTS[0], return_tensors="pt").input_ids
    beams = [
        model.generate(prompt, max_new_tokens=24, num_beams=3, no_repeat_ngram_size=size, do_sample=False)
        for size in (0, 2)
    ]
    return {
        "tokens": tokens[0].tolist(),
        "logits": [[length, [round(logit, 5) for logit in logits[length - 1].tolist()]] for length in LENGTHS],
        "texts": [[text, tokenizer(text).input_ids] for text in TEXTS],
        "chat": [CHAT, tokenizer.apply_chat_template(CHAT, add_generation_prompt=True, return_dict=False)],
        "beams": [beam[0, prompt.shape[1] :].tolist() for beam in beams],
        "nll": model(prompt, labels=prompt).loss.item(),
    }


@torch.no_grad()
def write(name: str) -> None:
    model_type, settings, dtype, kind = MODELS[name]
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(model_type, **settings, **IDS)
    )
    # Fresh norms and biases are ones and zeros, which would hide a mistake in applying them.
    for weight in model.parameters():
        weight += torch.randn_like(weight) * 0.3
    model.generation_config.eos_token_id = [1, 2]
    folder = ROOT / "tests/models" / name
    tokenizer = train_tokenizer(kind)
    shutil.rmtree(folder, ignore_errors=True)
    model.to(dtype).save_pretrained(folder, max_shard_size="30KB" if name == "llama3" else "1GB")
    tokenizer.save_pretrained(folder)
    tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    (folder / "expected.json").write_text(json.dumps(expected(folder, tokenizer), separators=(",", ":")) + "\n")


@torch.no_grad()
def write_gpt2() -> None:
    """The real GPT-2's beams, and its likelihood of a continuation."""
    model = transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2")
    tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")
    beams = []
    for prompt, width, length_penalty in [(TEXTS[0], 4, 1.0), ("Thank you for reading.", 3, 0.0), ("The", 2, 2.0)]:
        for size in (0, 3):
            ids = tokenizer(prompt, return_tensors="pt").input_ids
            search = {"num_beams": width, "length_penalty": length_penalty, "no_repeat_ngram_size": size}
            found = model.generate(ids, max_new_tokens=40, **search)[0, ids.shape[1] :].tolist()
            tokens = [token for token in found if token != tokenizer.eos_token_id]
            beams.append({"prompt": prompt, "width": width, "length_penalty": length_penalty, "size": size})
            beams[-1]["tokens"] = tokens
    judged = {"prompt": TEXTS[0], "text": " The people on the island were beginning to count their tins."}
    ids = tokenizer(judged["prompt"] + judged["text"], return_tensors="pt").input_ids
    labels = ids.clone()
    labels[0, : len(tokenizer(judged["prompt"]).input_ids)] = -100
    results = {"beams": beams, "judged": judged | {"nll": model(ids, labels=labels).loss.item()}}
    (ROOT / "tests/data/gpt2.json").write_text(json.dumps(results) + "\n")


if __name__ == "__main__":
    for name in MODELS:
        write(name)
    write_gpt2()
