#!/usr/bin/env python3
"""Times unloop's searches beside plain transformers loops with a KV cache, the two sides taking turns.

It needs torch and transformers. docs/performance.md has the method.
"""

import argparse
import copy
import json
import math
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, Cache, PreTrainedModel

ROOT = Path(__file__).resolve().parent.parent
NEW_TOKENS = 64
K, PENALTY = 5, 0.6
ALPHA, PARTICLES = 4, 16
MOVES, BLOCK = 5, 32


def log_probabilities(model: PreTrainedModel, logits: Tensor) -> Tensor:
    """For the next token, with end-of-sequence banned."""
    logs = logits[:, -1].float().log_softmax(-1)
    logs[:, model.config.eos_token_id] = -math.inf
    return logs


def contrastive(model: PreTrainedModel, prompt: list[int]) -> list[int]:
    out = model(torch.tensor([prompt]), output_hidden_states=True, logits_to_keep=1)
    cache, logits = out.past_key_values, out.logits
    earlier = torch.nn.functional.normalize(out.hidden_states[-1][0].float(), dim=-1)
    cache.batch_repeat_interleave(K)
    tokens = []
    for _ in range(NEW_TOKENS):
        top = log_probabilities(model, logits)[0].softmax(-1).topk(K)
        out = model(top.indices[:, None], past_key_values=cache, output_hidden_states=True)
        states = torch.nn.functional.normalize(out.hidden_states[-1][:, 0].float(), dim=-1)
        best = int(((1 - PENALTY) * top.values - PENALTY * (states @ earlier.T).amax(-1)).argmax())
        cache.reorder_cache(torch.full((K,), best))
        logits, earlier = out.logits[best : best + 1], torch.cat([earlier, states[best : best + 1]])
        tokens.append(int(top.indices[best]))
    return tokens


def propose(model: PreTrainedModel, logits: Tensor) -> tuple[Tensor, Tensor]:
    """A token for each row at a temperature of 1 / ALPHA, and the log of its importance weight."""
    powered = ALPHA * log_probabilities(model, logits)
    totals = powered.softmax(-1).cumsum(-1)
    tokens = torch.searchsorted(totals, torch.rand(len(totals), 1) * totals[:, -1:])
    return tokens, powered.logsumexp(-1)


def smc(model: PreTrainedModel, prompt: list[int]) -> list[int]:
    out = model(torch.tensor([prompt]), logits_to_keep=1)
    cache, logits = out.past_key_values, out.logits.expand(PARTICLES, -1, -1)
    cache.batch_repeat_interleave(PARTICLES)
    texts, log_weights = torch.zeros(PARTICLES, 0, dtype=torch.long), torch.zeros(PARTICLES)
    while True:
        tokens, gains = propose(model, logits)
        texts, log_weights = torch.cat([texts, tokens], 1), log_weights + gains
        weights = log_weights.softmax(0)
        if texts.shape[1] == NEW_TOKENS:
            return texts[int(weights.multinomial(1))].tolist()
        if 1 / weights.square().sum() < PARTICLES / 2:
            parents = weights.multinomial(PARTICLES, replacement=True)
            cache.reorder_cache(parents)
            texts, log_weights = texts[parents], torch.zeros(PARTICLES)
        logits = model(texts[:, -1:], past_key_values=cache).logits


def mcmc(model: PreTrainedModel, prompt: list[int]) -> list[int]:
    def grow(tokens: list[int], gains: list[float], cache: Cache, cap: int) -> tuple[list[int], list[float], Cache]:
        """The cache holds all the tokens but the last."""
        while len(gains) < cap:
            token, gain = propose(model, model(torch.tensor([tokens[-1:]]), past_key_values=cache).logits)
            tokens, gains = [*tokens, int(token)], [*gains, float(gain)]
        return tokens, gains, cache

    tokens, gains, cache = prompt, [], model(torch.tensor([prompt[:-1]]), logits_to_keep=1).past_key_values
    for cap in range(BLOCK, NEW_TOKENS + 1, BLOCK):
        tokens, gains, cache = grow(tokens, gains, cache, cap)
        for _ in range(MOVES):
            kept = random.randrange(cap)
            shortened = copy.deepcopy(cache)
            shortened.crop(kept - cap)
            rival = grow(tokens[: len(prompt) + kept], gains[:kept], shortened, cap)
            if math.log(1 - random.random()) < sum(rival[1][kept:]) - sum(gains[kept:]):
                tokens, gains, cache = rival
    return tokens[len(prompt) :]


SEARCHES: dict[str, Callable[[PreTrainedModel, list[int]], list[int]]] = {
    f"contrastive:k={K}:alpha={PENALTY}": contrastive,
    f"smc:particles={PARTICLES}:alpha={ALPHA}": smc,
    f"mcmc:alpha={ALPHA}:moves={MOVES}:block={BLOCK}": mcmc,
}


def run_ours(binary: str, model: str, search: str, prompts: int, seed: int) -> tuple[float, list[list[int]]]:
    """Returns the seconds that the work took, without loading, and the prompts' tokens."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "bench.toml").write_text(
            f'model = "{model}"\nmax_tokens = {NEW_TOKENS}\neos = "ban"\nseeds = [{seed}]\n'
            f'arm = [{{ name = "search", strategies = ["{search}"] }}]\n'
            f'[prompts]\nfile = "{ROOT}/datasets/articles.jsonl"\nlimit = {prompts}\n'
        )
        subprocess.run([binary, "run", "bench.toml", "--out", "run"], cwd=folder, check=True, capture_output=True)
        records = [json.loads(line) for line in (folder / "run/generations.jsonl").read_text().splitlines()]
        assert all(len(record["tokens"]) == NEW_TOKENS for record in records)
        seconds = json.loads((folder / "run/manifest.json").read_text())["generate_seconds"]
        return seconds, [record["prompt_tokens"] for record in records]


@torch.inference_mode()
def run_theirs(model: PreTrainedModel, search: str, prompts: list[list[int]], seed: int) -> float:
    random.seed(seed)
    torch.manual_seed(seed)
    started = time.perf_counter()
    assert all(len(SEARCHES[search](model, prompt)) == NEW_TOKENS for prompt in prompts)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--models", nargs="+", default=["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M"])
    parser.add_argument("--prompts", nargs="+", type=int, default=[1, 4])
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print("| Search | Model | Prompts | unloop, s | transformers, s | Ratio |\n|:--|:--|--:|--:|--:|--:|")
    for name in arguments.models:
        model = AutoModelForCausalLM.from_pretrained(name, dtype="auto")
        for search in SEARCHES:
            for count in arguments.prompts:
                times = []
                for seed in range(arguments.rounds):
                    seconds, prompts = run_ours(arguments.binary, name, search, count, seed)
                    times.append((seconds, run_theirs(model, search, prompts, seed)))
                ours, theirs = (statistics.median(side) for side in zip(*times, strict=True))
                cells = [search.split(":")[0], name.split("/")[-1], count, f"{ours:.2f}", f"{theirs:.2f}"]
                print("|", *(f"{cell} |" for cell in cells), f"{theirs / ours:.1f} |", flush=True)


if __name__ == "__main__":
    main()
