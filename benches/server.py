#!/usr/bin/env python3
"""Times `unloop run` through a native llama.cpp server, beside plain requests to the same server.

docs/performance.md has the method, and says what the peer's folder must hold.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engine import GREEDY, MODELS, ROOT, Settings
from llama_server import serve

SAMPLING = ["temperature:0.6", "top_k:20", "top_p:0.95"]
SAMPLED: Settings = {"samplers": ["temperature", "top_k", "top_p"], "temperature": 0.6, "top_k": 20, "top_p": 0.95}
VARIED: Settings = {"samplers": ["top_k"], "top_k": 100}
SMALL, LARGE = "SmolLM2, 8 bits", "SmolLM2-1.7B, 8 bits"


@dataclass
class Work:
    model: str
    chain: list[str]
    #: The same sampling, for the server alone.
    settings: Settings
    goal: str
    dataset: str = "stories"
    prompts: int = 32
    slots: int = 16
    new_tokens: int = 256


WORKS = [
    Work(SMALL, ["loops", "top_k:100"], VARIED, "95%", new_tokens=128),
    Work(SMALL, ["loops", "top_k:100"], VARIED | {"stream": True}, "", new_tokens=128),
    Work(LARGE, ["loops", "top_k:100"], VARIED, "95%", prompts=8, slots=8, new_tokens=128),
    Work(SMALL, ["rewind", "greedy"], GREEDY, "70%"),
    Work(SMALL, ["rewind", *SAMPLING], SAMPLED, "70%", dataset="loops", new_tokens=128),
    Work(LARGE, ["rewind", "greedy"], GREEDY, "70%", dataset="loops", prompts=8, slots=4, new_tokens=128),
]


def run_ours(work: Work, binary: str, url: str) -> tuple[float, list[dict[str, Any]]]:
    """Returns the seconds that generating took, and the records."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "bench.toml").write_text(
            f'model = "llama-server:{url}#{MODELS[work.model][0]}"\nmax_tokens = {work.new_tokens}\neos = "ban"\n'
            f'[prompts]\nfile = "{ROOT}/datasets/{work.dataset}.jsonl"\nlimit = {work.prompts}\n'
            f'[[arm]]\nname = "arm"\nstrategies = {json.dumps(work.chain)}\n'
        )
        subprocess.run([binary, "run", "bench.toml", "--out", "run"], cwd=scratch, check=True, capture_output=True)
        records = [json.loads(line) for line in (folder / "run/generations.jsonl").read_text().splitlines()]
        assert all(len(record["tokens"]) == work.new_tokens for record in records)
        return json.loads((folder / "run/manifest.json").read_text())["generate_seconds"], records


def run_theirs(work: Work, url: str, prompts: list[list[int]]) -> float:
    def answer(prompt: list[int]) -> None:
        body = work.settings | {"prompt": prompt, "n_predict": work.new_tokens, "ignore_eos": True, "seed": 0}
        with urllib.request.urlopen(f"{url}/completion", json.dumps(body).encode()) as response:
            last = response.read().strip().rsplit(b"\n", 1)[-1].removeprefix(b"data:")
            assert json.loads(last)["tokens_predicted"] == work.new_tokens

    started = time.perf_counter()
    with ThreadPoolExecutor(work.slots) as pool:
        list(pool.map(answer, prompts))
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="the unloop program")
    parser.add_argument("--peer", type=Path, default=Path.home() / ".cache/unloop-peers", help="llama.cpp's folder")
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="the server's")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rows", type=int, nargs="*", help="only these rows of the table, from 1")
    arguments = parser.parse_args()
    binary = str(Path(arguments.binary).resolve())

    print("| Chain | Model | Texts that went back | Draws per token | Kept tokens/s | Server alone | Share | Goal |")
    print("|:--|:--|--:|--:|--:|--:|--:|--:|")
    for number, work in enumerate(WORKS, 1):
        if arguments.rows and number not in arguments.rows:
            continue
        flags = ["-m", arguments.peer / "gguf" / MODELS[work.model][1], "-t", arguments.threads]
        flags += ["-np", work.slots, "-c", 512 * work.slots, "--kv-unified", "--cache-ram", 0]
        ours, theirs = [], []
        for _ in range(arguments.rounds):
            # Each side gets a new server, so that neither finds the other's prompts cached.
            with serve(arguments.peer / "build/bin/llama-server", flags) as url:
                seconds, records = run_ours(work, binary, url)
                ours.append(seconds)
            with serve(arguments.peer / "build/bin/llama-server", flags) as url:
                theirs.append(run_theirs(work, url, [record["prompt_tokens"] for record in records]))
        tokens = work.prompts * work.new_tokens
        kept, alone = (tokens / statistics.median(times) for times in (ours, theirs))
        went_back = sum(bool(record["rewinds"]) for record in records)
        draws = sum(record["drawn"] for record in records) / tokens
        print(
            f"| `{' '.join(work.chain)}` | {work.model} | {went_back} of {work.prompts} | {draws:.2f} "
            f"| {kept:.0f} | {alone:.0f} | {kept / alone:.0%} | {work.goal} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
