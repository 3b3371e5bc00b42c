#!/usr/bin/env python3
"""Checks and times unloop on a GPU against transformers' `generate`, with a 1B Llama of random weights.

It needs torch and transformers, this file and the unloop program, but no network.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

PROMPT_TOKENS = 32
PENALTY = 1.3
#: Llama 3.2 1B's shape.
FULL = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16, "vocab_size": 128_256}
TINY = {"hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 2, "vocab_size": 1000}


def write_model(folder: Path, sizes: dict[str, int]) -> transformers.PreTrainedModel:
    heads = sizes["hidden_size"] // 64
    config = transformers.LlamaConfig(
        **sizes, num_attention_heads=heads, num_key_value_heads=max(heads // 4, 1), tie_word_embeddings=True
    )
    transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    # A token for each byte is enough for prompts, and the rest have no text.
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    words = Tokenizer(models.BPE({piece: index for index, piece in enumerate(alphabet)}, []))
    words.pre_tokenizer, words.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    words.save(str(folder / "tokenizer.json"))
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16)


class Contest:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.arguments, self.folder = arguments, folder
        self.model = write_model(folder / "model", TINY if arguments.tiny else FULL).to(arguments.torch_device)

    def unloop(self, *words: str) -> str:
        command = [self.arguments.binary, *words, "--device", self.arguments.device]
        return subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.PIPE, text=True).stdout

    def check(self) -> None:
        """Our error against f32 logits must be no worse than twice transformers' own in bf16."""
        # One prompt is read by the kernel for few rows, and one by the tiled product.
        for length in (5, 200):
            ids = torch.randint(256, (1, length), device=self.arguments.torch_device)
            prompt = ",".join(map(str, ids[0].tolist()))
            ours = json.loads(self.unloop("explain", "-m", "model", "--prompt-ids", prompt, "--json"))["before"]
            exact = transformers.AutoModelForCausalLM.from_pretrained(self.folder / "model", dtype=torch.float32)
            truth = exact.to(ids.device)(ids).logits[0, -1].cpu()
            rows = [torch.tensor(ours), self.model(ids).logits[0, -1].float().cpu()]
            our_error, their_error = ((row - truth).square().mean().sqrt().item() for row in rows)
            print(f"RMS error after {length} tokens: ours {our_error:.5f}, transformers' {their_error:.5f}")
            assert our_error <= 2 * their_error

    def ours(self, prompts: int, new_tokens: int) -> tuple[float, torch.Tensor]:
        texts = [f"{index} ".ljust(PROMPT_TOKENS, "x") for index in range(prompts)]
        (self.folder / "prompts.json").write_text(json.dumps(texts))
        (self.folder / "gpu.toml").write_text(
            f'model = "model"\nmax_tokens = {new_tokens}\neos = "ban"\nprompts.file = "prompts.json"\n'
            f'[[arm]]\nname = "only"\nstrategies = ["penalties:{PENALTY}:last_n=-1", "greedy"]'
        )
        run = Path(tempfile.mkdtemp(dir=self.folder))
        self.unloop("run", "gpu.toml", "--out", str(run))
        records = [json.loads(line) for line in (run / "generations.jsonl").read_text().splitlines()]
        assert all(len(record["tokens"]) == new_tokens for record in records)
        seconds = json.loads((run / "manifest.json").read_text())["generate_seconds"]
        return seconds, torch.tensor([record["prompt_tokens"] for record in records])

    def theirs(self, ids: torch.Tensor, new_tokens: int) -> float:
        lengths = {"min_new_tokens": new_tokens, "max_new_tokens": new_tokens}
        started = time.perf_counter()
        self.model.generate(ids.to(self.model.device), **lengths, repetition_penalty=PENALTY, pad_token_id=0).cpu()
        return time.perf_counter() - started

    def time(self, prompts: int) -> None:
        """Each side's time for a short run is taken from that for a long one, which removes warming up."""
        short, long = 8, 8 + self.arguments.new_tokens
        ours, theirs = [], []
        # The driver keeps compiled kernels on disk, so the very first run is slower than any other.
        self.ours(prompts, long)
        for _ in range(self.arguments.rounds):
            (start, ids), (end, _) = self.ours(prompts, short), self.ours(prompts, long)
            ours.append(end - start)
            self.theirs(ids, short)
            theirs.append(self.theirs(ids, long) - self.theirs(ids, short))
        assert min(ours + theirs) > 0, "warming up varies by more than the work takes; raise --new-tokens"
        fast, slow = (prompts * (long - short) / statistics.median(times) for times in (ours, theirs))
        print(
            f"{prompts} prompts: ours {fast:.0f} tokens/s, transformers' {slow:.0f}, ratio {fast / slow:.2f} (goal 2)"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=lambda path: str(Path(path).resolve()), help="the unloop program")
    parser.add_argument("--device", default="cuda", help="ours")
    parser.add_argument("--torch-device", default="cuda")
    parser.add_argument("--tiny", action="store_true", help="a toy model, to try the script itself")
    parser.add_argument("--new-tokens", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=3)
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        contest = Contest(parser.parse_args(), Path(scratch))
        contest.check()
        for prompts in (1, 64):
            contest.time(prompts)


if __name__ == "__main__":
    main()
