#!/usr/bin/env python3
"""Times the Python package: an empty hook, an edit to a strategy, and `transformers:` beside `generate()`."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
import transformers
import unloop

ROOT = Path(__file__).resolve().parent.parent
SCRIPT = """
import unloop

@unloop.strategy
class Presence:
    def adjust(self, state, path, next):
        for token in set(path.tokens):
            next.penalise(token, 2.0)

chain = [Presence(), "greedy"]
print(unloop.generate("openai-community/gpt2", "The old mill", chain, max_tokens=40, progress=False)[0])
"""


@unloop.strategy
class Empty:
    def adjust(self, state: None, path: unloop.Path, next: unloop.Candidates) -> None:
        pass


@unloop.strategy
class Counting:
    def start(self, path: unloop.Path) -> dict[str, int]:
        return {"count": 0}

    def accept(self, state: dict[str, int], path: unloop.Path, step: unloop.Step) -> None:
        state["count"] += 1


def medians(rounds: int, *works: Callable[[], object]) -> list[float]:
    """In seconds. The works take turns, so that a slow minute falls on all alike."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(rounds):
        for work, own in zip(works, times, strict=True):
            started = time.perf_counter()
            work()
            own.append(time.perf_counter() - started)
    return [statistics.median(own) for own in times]


def time_hooks(rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "table.json")
        table.write_text(json.dumps({"pieces": [" a", " b"], "logits": {"": [0, 0]}}))
        model = unloop.Model(table)
    length = 100_000

    def writer(*chain: object) -> Callable[[], object]:
        return lambda: unloop.generate(model, " a", chain, max_tokens=length, progress=False)

    plain, *others = medians(rounds, writer(), writer(Empty()), writer(Counting()))
    for name, seconds in zip(["An empty hook", "A hook with a state"], others, strict=True):
        print(f"{name} adds {(seconds - plain) / length * 1e6:.1f} microseconds a token")


def time_transformers(name: str, rounds: int) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    prompts = [json.loads(line)["prompt"] for line in (ROOT / "datasets/stories.jsonl").read_text().splitlines()[:32]]
    length, drawn = 128, {}

    def theirs() -> None:
        inputs = tokenizer(prompts, return_tensors="pt", padding=True)
        model.generate(**inputs, max_new_tokens=length, min_new_tokens=length, do_sample=False)

    def ours(*chain: str) -> Callable[[], None]:
        def work() -> None:
            texts = unloop.generate(
                model, prompts, chain, max_tokens=length, eos="ban", tokenizer=tokenizer, progress=False
            )
            drawn[chain] = sum(text.drawn for text in texts), sum(len(text.rewinds) for text in texts)

        return work

    chains = [("greedy",), ("rewind", "greedy"), ("placebo:0.02", "greedy")]
    usual, *others = medians(rounds, theirs, *(ours(*chain) for chain in chains))
    kept = len(prompts) * length
    print(f"{name}, generate(): {kept / usual:.0f} tokens/s")
    for chain, seconds in zip(chains, others, strict=True):
        draws, rewinds = drawn[chain]
        speeds = f"{kept / seconds:.0f} kept and {draws / seconds:.0f} drawn tokens/s"
        print(f"  {' '.join(chain)}: {speeds}, {rewinds} rewinds")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="EleutherAI/pythia-160m")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    time_hooks(arguments.rounds)
    (seconds,) = medians(arguments.rounds, lambda: subprocess.check_output([sys.executable, "-c", SCRIPT]))
    print(f"From starting a script to GPT-2's text takes {seconds:.2f} s")
    time_transformers(arguments.model, arguments.rounds)


if __name__ == "__main__":
    main()
