#!/usr/bin/env python3
"""Prints Su and Collier's WebText prompts as a dataset, with a column for the texts of each of their methods.

    scripts/join_su_collier.py CHECKOUT > webtext.jsonl

CHECKOUT is a clone of github.com/yxuansu/Contrastive_Search_Is_What_You_Need.
"""

import json
import sys
from pathlib import Path

METHODS = ["nucleus", "contrastive"]


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1]) / "open_ended_generation/english/inference_results/gpt2-large"
    results = [json.loads((folder / method / f"{method}_result.json").read_bytes()) for method in METHODS]
    for items in zip(*results, strict=True):
        # A method that samples has three texts for each prompt.
        texts = {method: item["generated_result"]["0"] for method, item in zip(METHODS, items, strict=True)}
        print(json.dumps({"prompt": items[0]["prefix_text"], "reference": items[0]["reference_text"], **texts}))


if __name__ == "__main__":
    main()
