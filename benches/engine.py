#!/usr/bin/env python3
"""Times unloop beside a native llama.cpp server, the two sides taking turns.

docs/performance.md has the method, and says what the peer's folder must hold.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from llama_server import serve

ROOT = Path(__file__).resolve().parent.parent
MODELS = {
    "GPT-2": ("openai-community/gpt2", "gpt2-f32.gguf"),
    "SmolLM2": ("HuggingFaceTB/SmolLM2-135M", "smollm2-135m-bf16.gguf"),
    "SmolLM2, 8 bits": ("HuggingFaceTB/SmolLM2-135M", "smollm2-135m-q8_0.gguf"),
    "SmolLM2-1.7B, 8 bits": ("HuggingFaceTB/SmolLM2-1.7B-Instruct", "smollm2-1.7b-q8_0.gguf"),
}
Settings = dict[str, Any]
GREEDY: Settings = {"samplers": ["top_k"], "top_k": 1}
PENALTY: Settings = {"samplers": ["penalties", "top_k"], "top_k": 1, "repeat_penalty": 1.3, "repeat_last_n": 160}
DRY: Settings = {"dry_multiplier": 0.8, "dry_penalty_last_n": 160}
SAMPLED: Settings = {"samplers": ["dry", "min_p", "temperature"], "min_p": 0.1, "temperature": 0.8, "seed": 0}
MULTIPLIERS = [step / 10 for step in range(1, 9)]


@dataclass
class Work:
    name: str
    model: str
    goal: float
    #: An arm for each, on our side and on the server's.
    chains: list[list[str]]
    settings: list[Settings]
    prompts: int = 32
    prompt_tokens: int = 32
    new_tokens: int = 128
    #: The prompt's own words loop, so that greedy decoding does from the start.
    looping: bool = False
    judging: bool = False
    server_flags: list[str] = field(default_factory=list)
    our_flags: list[str] = field(default_factory=list)
    #: Our side runs the server's own file, which needs the `gguf` feature.
    from_gguf: bool = False


def works() -> list[Work]:
    penalty = [["penalties:repeat=1.3:last_n=-1", "greedy"]], [PENALTY]
    greedy = [["greedy"]], [GREEDY]
    sweep = (
        [[f"dry:{m}", "min_p:0.1", "temperature:0.8"] for m in MULTIPLIERS],
        [DRY | SAMPLED | {"dry_multiplier": m} for m in MULTIPLIERS],
    )
    dry = [DRY | {"samplers": ["dry", "top_k"], "top_k": 1}]
    traces = {"prompts": 2, "new_tokens": 4096}
    long = {"prompts": 8, "prompt_tokens": 2000, "new_tokens": 1}
    drafting = ["--spec-type", "ngram-simple", "--spec-ngram-simple-size-n", "3", "--spec-ngram-simple-size-m", "8"]
    return [
        Work("32 prompts", "GPT-2", 2, *penalty),
        Work("32 prompts", "SmolLM2", 2, *penalty),
        Work("32 prompts, sweep of 8 arms", "SmolLM2", 4, *sweep),
        Work("One stream", "GPT-2", 1, *penalty, prompts=1),
        Work("One stream", "SmolLM2", 1.15, *penalty, prompts=1),
        Work("One looping stream", "SmolLM2", 2, *greedy, prompts=1, looping=True),
        Work("One looping stream, server drafting", "SmolLM2", 0, *greedy, 1, looping=True, server_flags=drafting),
        Work("32 prompts, `rewind` against DRY", "SmolLM2", 1.5, [["rewind", "greedy"]], dry),
        Work("8 prompts of 2,000 tokens", "SmolLM2", 1.3, *greedy, **long),
        Work("Judging 8 texts of 2,000 tokens", "SmolLM2", 1.3, *greedy, **long, judging=True),
        Work("32 prompts", "SmolLM2, 8 bits", 3, *penalty),
        Work("16 prompts", "SmolLM2-1.7B, 8 bits", 3, *penalty, prompts=16),
        Work("One stream", "SmolLM2-1.7B, 8 bits", 1.5, *penalty, prompts=1),
        Work("2 texts of 4,096 tokens, which loop", "SmolLM2, 8 bits", 4, *greedy, **traces),
        Work("The same, with nothing drafted", "SmolLM2, 8 bits", 1.5, *greedy, **traces, our_flags=["--no-drafting"]),
        Work("32 prompts, from the same GGUF file", "SmolLM2, 8 bits", 0.9, *penalty, from_gguf=True),
    ]


def texts(work: Work) -> list[str]:
    """Runs of the project's own openings, long enough to cut a prompt from."""
    lines = (ROOT / "datasets/stories.jsonl").read_text().splitlines()
    openings = [json.loads(line)["prompt"] for line in lines]
    if work.looping:
        return ["The train left the station at nine. " * 30]
    return [" ".join((openings * 20)[index * 4 :][: max(100, work.new_tokens // 4)]) for index in range(work.prompts)]


def run_ours(work: Work, binary: str, peer: Path, threads: int) -> tuple[float, list[list[int]]]:
    """Returns the seconds that the work took, without loading, and the prompts' tokens."""
    checkpoint, gguf = MODELS[work.model]
    model = str(peer.resolve() / "gguf" / gguf) if work.from_gguf else checkpoint
    precision = "int8" if "q8_0" in gguf and not work.from_gguf else "checkpoint"
    with tempfile.TemporaryDirectory() as scratch:

        def unloop(*arguments: str) -> float:
            started = time.perf_counter()
            command = [binary, *arguments, "--threads", str(threads)]
            subprocess.run(command, cwd=scratch, check=True, capture_output=True)
            return time.perf_counter() - started

        folder = Path(scratch)
        (folder / "texts.json").write_text(json.dumps([{"text": text} for text in texts(work)]))
        arms = [f'[[arm]]\nname = "{i}"\nstrategies = {json.dumps(chain)}\n' for i, chain in enumerate(work.chains)]
        (folder / "bench.toml").write_text(
            f'model = "{model}"\nprecision = "{precision}"\nmax_tokens = {work.new_tokens}\neos = "ban"\n'
            f'[prompts]\nfile = "texts.json"\nprefix_tokens = {work.prompt_tokens}\n{"".join(arms)}'
        )
        unloop("run", "bench.toml", "--out", "run", *work.our_flags)
        records = [json.loads(line) for line in (folder / "run/generations.jsonl").read_text().splitlines()]
        assert all(len(record["tokens"]) == work.new_tokens for record in records)
        seconds = json.loads((folder / "run/manifest.json").read_text())["generate_seconds"]
        if work.judging:
            (folder / "long.json").write_text(json.dumps([record["prompt"] for record in records]))
            (folder / "short.json").write_text('["a"]')
            seconds = unloop("score", "long.json", "--judge", model) - unloop("score", "short.json", "--judge", model)
        return seconds, [record["prompt_tokens"] for record in records if record["arm"] == "0"]


def server(work: Work, peer: Path, threads: int, flags: list[str]) -> AbstractContextManager[str]:
    slot_tokens = math.ceil((work.prompt_tokens + work.new_tokens + 16) / 256) * 256
    context = work.prompts * slot_tokens
    sizes = ["-t", threads, "-np", work.prompts, "-c", context, "--cache-ram", 0]
    model = peer / "gguf" / MODELS[work.model][1]
    return serve(peer / "build/bin/llama-server", ["-m", model, *sizes, *flags, *work.server_flags])


def run_theirs(work: Work, url: str, prompts: list[list[int]]) -> float:
    def answer(slot: int) -> None:
        # A prompt's arms go to one slot, so that the server reuses the prompt's cache.
        for settings in work.settings:
            body = settings | {
                "prompt": prompts[slot],
                "n_predict": work.new_tokens,
                "ignore_eos": True,
                "id_slot": slot,
            }
            request = urllib.request.Request(f"{url}/completion", json.dumps(body).encode())
            with urllib.request.urlopen(request) as response:
                assert json.load(response)["tokens_predicted"] == work.new_tokens

    started = time.perf_counter()
    with ThreadPoolExecutor(len(prompts)) as pool:
        list(pool.map(answer, range(len(prompts))))
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="the unloop program")
    parser.add_argument("--peer", type=Path, default=Path.home() / ".cache/unloop-peers", help="llama.cpp's folder")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rows", type=int, nargs="*", help="only these rows of the table, from 1")
    parser.add_argument("--flash", choices=["on", "off"], help="the server's flash attention [default: the quicker]")
    arguments = parser.parse_args()
    binary = str(Path(arguments.binary).resolve())
    if not (arguments.peer / "build/bin/llama-server").exists():
        parser.error(f"{arguments.peer} has no build/bin/llama-server; see docs/performance.md")

    print("| Work | Model | unloop, tokens/s | llama.cpp, tokens/s | Ratio | Goal |\n|:--|:--|--:|--:|--:|--:|")
    for number, work in enumerate(works(), 1):
        if arguments.rows and number not in arguments.rows:
            continue
        ours: list[float] = []
        flash_settings = [arguments.flash] if arguments.flash else ["on", "off"]
        theirs: dict[str, list[float]] = {flash: [] for flash in flash_settings}
        for _ in range(arguments.rounds):
            seconds, prompts = run_ours(work, binary, arguments.peer, arguments.threads)
            ours.append(seconds)
            for flash, times in theirs.items():
                with server(work, arguments.peer, arguments.threads, ["-fa", flash]) as url:
                    times.append(run_theirs(work, url, prompts))
            # The first round finds the server's best setting, and the others keep to it.
            quickest = min(theirs, key=theirs.get)
            theirs = {quickest: theirs[quickest]}
        each = work.prompt_tokens if work.new_tokens == 1 else work.new_tokens
        tokens = work.prompts * len(work.chains) * each
        our_speed, their_speed = (tokens / statistics.median(times) for times in (ours, *theirs.values()))
        print(f"Flash attention {', '.join(theirs)}", file=sys.stderr)
        speeds = f"{our_speed:.0f} | {their_speed:.0f} | {our_speed / their_speed:.2f}"
        print(f"| {work.name} | {work.model} | {speeds} | {work.goal or ''} |", flush=True)


if __name__ == "__main__":
    main()
