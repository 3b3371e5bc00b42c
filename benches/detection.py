"""Scores each rule of `unloop scan` on labelled texts.

Each row of the JSON Lines file has a `text` and a `label`, which for a runaway is `exact`, `counting` or `drifting`.
"""

import argparse
import json
import subprocess
from pathlib import Path

RUNAWAYS = {"exact", "counting", "drifting"}
#: Each rule's options. Those that count tokens need a tokenizer.
RULES = {
    "ours": [],
    "antidoom": ["--rule", "antidoom"],
    "vllm": ["--rule", "vllm", "--tokenizer", "HuggingFaceTB/SmolLM2-135M"],
    "gemini": ["--rule", "gemini"],
    "ngram": ["--rule", "ngram", "--tokenizer", "HuggingFaceTB/SmolLM2-135M"],
    "exllama": ["--rule", "exllama", "--tokenizer", "openai-community/gpt2"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("unloop")
    parser.add_argument("file", type=Path)
    arguments = parser.parse_args()
    rows = [json.loads(line) for line in arguments.file.read_bytes().splitlines()]
    runaway_characters = sum(len(row["text"]) for row in rows if row["label"] in RUNAWAYS)

    print("| Rule | Runaways caught | False alarms | Runaways' text saved |\n|:--|--:|--:|--:|")
    for rule, options in RULES.items():
        scanned = subprocess.check_output([arguments.unloop, "scan", arguments.file, "--json", *options])
        caught = false_alarms = saved = 0
        for row, line in zip(rows, scanned.splitlines(), strict=True):
            detected = json.loads(line)["detected"]
            if detected is None:
                continue
            if row["label"] in RUNAWAYS:
                caught += 1
                saved += len(row["text"]) - detected
            else:
                false_alarms += 1
        print(f"| {rule} | {caught} | {false_alarms} | {saved / runaway_characters:.0%} |")


if __name__ == "__main__":
    main()
