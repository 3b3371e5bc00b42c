#!/usr/bin/env python3
"""Times scoring and reporting 100,000 generations of 200 tokens, which a table model writes first.

Usage: report.py BINARY [WHERE_TO_KEEP_THE_PAGE]
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROMPTS = 10_000
EXPERIMENT = """
model = "table.json"
max_tokens = 200
prompts.file = "prompts.json"

[[arm]]
name = "sampled"
strategies = ["temperature:${t}"]
sweep.t = [1.0, 0.8, 0.6, 0.4, 0.2]

[[arm]]
name = "rewound"
strategies = ["seqrep:${n}:flag_rewind_mode", "temperature:0.4"]
sweep.n = [3, 4, 5, 6, 8]
"""


def table(words: list[str]) -> dict[str, object]:
    """Each word has its own favourites to follow it, with Zipf's law among them."""
    rng = random.Random(0)
    ranks = [1 / (rank + 1) for rank in range(len(words))]

    def row() -> list[float | None]:
        logits: list[float | None] = [None] * len(words)
        for token in rng.choices(range(len(words)), ranks, k=40) + rng.choices(range(len(words)), k=20):
            logits[token] = round(rng.gauss(0, 1.5), 2)
        return logits

    return {"pieces": words, "logits": {str(token): row() for token in range(len(words))}}


def main(binary: str) -> None:
    lines = (ROOT / "datasets/stories.jsonl").read_text().splitlines()
    words = sorted({f" {word}" for line in lines for word in json.loads(line)["prompt"].split()}, key=len)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "table.json").write_text(json.dumps(table(words)))
        (folder / "prompts.json").write_text(json.dumps(["".join(random.choices(words, k=24)) for _ in range(PROMPTS)]))
        (folder / "large.toml").write_text(EXPERIMENT)
        subprocess.run([binary, "run", "large.toml", "--out", "run"], cwd=folder, check=True, stdout=subprocess.DEVNULL)

        started = time.perf_counter()
        process = subprocess.Popen([binary, "report", "run"], cwd=folder, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        assert status == 0
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        page = folder / "run/report.html"
        print(f"{seconds:.1f} s, {peak / 1e6:.0f} MB at the peak, and a page of {page.stat().st_size / 1e6:.0f} MB")
        if len(sys.argv) > 2:
            Path(sys.argv[2]).write_bytes(page.read_bytes())


if __name__ == "__main__":
    random.seed(0)
    main(str(Path(sys.argv[1]).resolve()))
