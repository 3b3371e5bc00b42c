#!/usr/bin/env python3
"""Times every strategy at lengths that grow tenfold, on table models, which themselves cost next to nothing."""

import argparse
import json
import random
import resource
import subprocess
import tempfile
from itertools import pairwise, product
from pathlib import Path

#: For those that do nothing, or refuse to run, without settings. The others have their defaults.
SETTINGS = {
    "amateur": ["amateur:{model}"],
    "bad_words": ["bad_words:words=baba"],
    "grammar": ["grammar:regex=[a-z.\\s]*"],
    "logit_bias": ["logit_bias:-1:words=baba"],
    "penalties": ["penalties:1.1:last_n=-1"],
    "phrases": ["phrases:stock"],
    "rewind": ["rewind", "rewind:eager"],
    "seqrep": ["seqrep:3:length_penalty=0.1", "seqrep:5:last_n=-1:flag_rewind_mode"],
}
#: These go back over the whole text, by definition.
QUADRATIC = {"contrastive", "look_back", "mcmc"}
SYLLABLES = [consonant + vowel for consonant in "bdkm" for vowel in "aeio"]
PIECES = [".", ".\n\n", *(f" {first}{second}" for first, second in product(SYLLABLES, repeat=2))]


def table(lead: float) -> str:
    """Words as common as Zipf's law has them, and a cycle of twelve in which each next one has this lead."""
    rng = random.Random(0)
    logits = {}
    for token in range(len(PIECES)):
        row = [rng.gauss(0, 1) - 1.5 * (rank + 2) ** 0.25 for rank in range(len(PIECES))]
        row[(token + 1) % 12] += lead
        logits[str(token)] = row
    return json.dumps({"pieces": PIECES, "logits": logits})


def seconds(binary: str, model: Path, spec: str, length: int) -> float | None:
    """The processor's time for `length` draws, or None if the text ended early. A small model runs out of
    new things to say, so a detector discards more of a longer text, and each draw is a step of the model."""
    command = [binary, "generate", "-m", str(model), "--prompt-ids", "2", "--threads", "1", "--json"]
    command += ["-s", spec.format(model=model), "--max-tokens", str(length), "--max-draws", str(length)]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.run(command, check=True, capture_output=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    record, spent = json.loads(output), after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return spent * length / record["drawn"] if len(record["tokens"]) == length else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="the unloop program")
    parser.add_argument("names", nargs="*", help="only these strategies")
    parser.add_argument("--lengths", type=int, nargs="+", default=[3000, 30_000, 300_000])
    arguments = parser.parse_args()
    listing = subprocess.run([arguments.binary, "strategies"], check=True, capture_output=True, text=True).stdout
    listed = [line.split()[0] for line in listing.split("\n\n")[0].splitlines()]
    names = arguments.names or [name for name in listed if "=" not in name and name not in QUADRATIC]

    print(f"| Strategy | Model | Seconds at {arguments.lengths} | Ratios |\n|:--|:--|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        models = {"prose": 0.0, "loop": 12.0, "hard loop": 1000.0}
        for kind, lead in models.items():
            Path(scratch, kind).write_text(table(lead))
        for name, kind in product(names, models):
            for spec in SETTINGS.get(name, [name]):
                times = [seconds(arguments.binary, Path(scratch, kind), spec, n) for n in arguments.lengths]
                shown = ", ".join(f"{time:.2f}" if time else "ended" for time in times)
                ratios = ", ".join(f"{long / short:.1f}" for short, long in pairwise(times) if short and long)
                print(f"| `{spec}` | {kind} | {shown} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
