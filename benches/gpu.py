#!/usr/bin/env python3
"""Checks and times unloop on a GPU against transformers' `generate`, with a 1B Llama of random weights.

It needs torch and transformers, this file and the unloop program, but no network.
"""

import argparse
import json
import random
import statistics
import string
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

#: Llama 3.2 1B's shape.
FULL = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16, "vocab_size": 128_256}
TINY = {"hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 2, "vocab_size": 1000}

#: Each way of decoding, as our chain and as arguments of `generate`. The penalty leaves no repeats to draft.
DECODINGS: dict[str, tuple[list[str], dict[str, Any]]] = {
    "greedy": (["penalties:1.3:last_n=-1", "greedy"], {"repetition_penalty": 1.3}),
    "top_p": (["top_p:0.9"], {"do_sample": True, "top_p": 0.9, "top_k": 0}),
}


@dataclass(frozen=True)
class Case:
    prompts: int
    prompt_tokens: int
    decoding: str

    def texts(self) -> list[str]:
        rng = random.Random(0)
        return ["".join(rng.choices(string.ascii_letters, k=self.prompt_tokens)) for _ in range(self.prompts)]


CASES = [
    Case(1, 32, "greedy"),
    Case(64, 32, "greedy"),
    Case(64, 32, "top_p"),
    Case(256, 32, "greedy"),
    Case(8, 8192, "greedy"),
]


def write_model(folder: Path, sizes: dict[str, int], device: str) -> transformers.PreTrainedModel:
    heads = sizes["hidden_size"] // 64
    config = transformers.LlamaConfig(
        **sizes,
        num_attention_heads=heads,
        num_key_value_heads=max(heads // 4, 1),
        max_position_embeddings=131_072,
        tie_word_embeddings=True,
    )
    with torch.device(device):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    # Random weights give nearly flat distributions, unlike a trained model's.
    model.model.norm.weight *= 5
    model.save_pretrained(folder)
    # A token for each byte is enough for prompts, and the rest have no text.
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({piece: index for index, piece in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))
    return model


class Contest:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.arguments, self.folder = arguments, folder
        self.model = write_model(folder / "model", TINY if arguments.tiny else FULL, arguments.torch_device)

    def unloop(self, *words: str) -> str:
        command = [self.arguments.binary, *words, "--device", self.arguments.device]
        ended = subprocess.run(command, cwd=self.folder, check=False, capture_output=True, text=True)
        assert ended.returncode == 0, ended.stderr
        return ended.stdout

    def check(self) -> None:
        """Our error against f32 logits must be no worse than twice transformers' own in bf16."""
        exact = transformers.AutoModelForCausalLM.from_pretrained(self.folder / "model", dtype=torch.float32)
        exact.to(self.model.device)
        for length in (5, 5000):
            ids = torch.randint(256, (1, length), device=self.model.device)
            prompt = ",".join(map(str, ids[0].tolist()))
            ours = json.loads(self.unloop("explain", "-m", "model", "--prompt-ids", prompt, "--json"))["before"]
            truth, theirs = (model(ids, logits_to_keep=1).logits[0, -1].float().cpu() for model in (exact, self.model))
            our_error, their_error = ((row - truth).square().mean().sqrt() for row in (torch.tensor(ours), theirs))
            print(f"RMS error after {length} tokens: ours {our_error:.4f}, transformers' {their_error:.4f}")
            assert our_error <= 2 * their_error

    def ours(self, case: Case, new_tokens: int) -> float:
        (self.folder / "prompts.json").write_text(json.dumps(case.texts()))
        (self.folder / "gpu.toml").write_text(
            f'model = "model"\nmax_tokens = {new_tokens}\neos = "ban"\nprompts.file = "prompts.json"\n'
            f'[[arm]]\nname = "only"\nstrategies = {json.dumps(DECODINGS[case.decoding][0])}'
        )
        run = Path(tempfile.mkdtemp(dir=self.folder))
        self.unloop("run", "gpu.toml", "--out", str(run), "--batch", str(case.prompts))
        return json.loads((run / "manifest.json").read_text())["generate_seconds"]

    def theirs(self, case: Case, new_tokens: int) -> float:
        ids = torch.randint(256, (case.prompts, case.prompt_tokens), device=self.model.device)
        lengths = {"min_new_tokens": new_tokens, "max_new_tokens": new_tokens}
        started = time.perf_counter()
        self.model.generate(ids, **lengths, **DECODINGS[case.decoding][1], pad_token_id=0).cpu()
        return time.perf_counter() - started

    def time(self, case: Case) -> None:
        """Prints the seconds from the prompts to the last token. Loading is left out, and a short run comes first."""
        new_tokens, rounds = self.arguments.new_tokens, range(self.arguments.rounds)
        self.ours(case, 8)
        self.theirs(case, 8)
        ours, theirs = (statistics.median(side(case, new_tokens) for _ in rounds) for side in (self.ours, self.theirs))
        tokens = case.prompts * new_tokens
        print(f"{case}: ours {tokens / ours:.0f} tokens/s, transformers' {tokens / theirs:.0f}, {theirs / ours:.1f}x")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=lambda path: str(Path(path).resolve()), help="the unloop program")
    parser.add_argument("--device", default="cuda", help="ours")
    parser.add_argument("--torch-device", default="cuda")
    parser.add_argument("--tiny", action="store_true", help="a toy model, to try the script itself")
    parser.add_argument("--new-tokens", type=int, default=512)
    parser.add_argument("--rounds", type=int, default=3)
    return parser.parse_args()


def main() -> None:
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        contest = Contest(parse_arguments(), Path(scratch))
        contest.check()
        for case in CASES:
            contest.time(case)


if __name__ == "__main__":
    main()
