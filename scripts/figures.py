#!/usr/bin/env python3
"""Fills the tables of README.md and docs/ from the summaries in reports/. With --check, it only compares.

A table lies between `<!-- figures` and `<!-- end -->`. Its comment has a line for each column, and one for the rows:

    TITLE: RUN METRIC [interval]
    arms: NAME, NAME

Without `arms`, the rows are those of the first column's run. An arm is known by its name without tuned settings.
"""

import csv
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TABLE = re.compile(r"(<!-- figures\n(.*?)\n-->\n).*?(<!-- end -->)", re.DOTALL)
#: By metric: a factor, the decimals and a unit. Any other metric is a share, shown as a percentage.
FORMATS = {
    "judge_shock": (100, 2, "%"),
    "loop_rate": (100, 0, "%"),
    "stuck_rate": (100, 0, "%"),
    "correct": (100, 0, "%"),
    "answers_lost": (100, 0, "%"),
    "sound_altered": (100, 0, "%"),
    "simctg_diversity": (1, 1, ""),
    "mauve": (100, 1, ""),
    "coherence": (1, 3, ""),
    "rows_per_token": (1, 2, ""),
    "compression_ratio": (1, 2, ""),
    "draws_per_token": (1, 2, ""),
    "judge_nll": (1, 2, ""),
    "broken_words": (1, 1, ""),
    "rewinds": (1, 1, ""),
    "length": (1, 0, ""),
    "tokens_spent": (1, 0, ""),
}
Row = dict[str, str]


def arms(run: str) -> dict[str, Row]:
    with (ROOT / "reports" / run / "summary.csv").open() as file:
        rows = list(csv.DictReader(file))
    rows_by_family: dict[str, list[Row]] = {}
    for row in rows:
        rows_by_family.setdefault(re.sub(r" \w+=\S+", "", row["arm"]), []).append(row)
    return {family if len(kin) == 1 else row["arm"]: row for family, kin in rows_by_family.items() for row in kin}


def figure(row: Row | None, metric: str, interval: bool) -> str:
    if not row or not row[metric]:
        return ""
    factor, decimals, unit = FORMATS.get(metric, (100, 1, "%"))
    columns = [metric, f"{metric}_low", f"{metric}_high"]
    value, low, high = (f"{factor * float(row[column]):.{decimals}f}" for column in columns)
    return f"{value}{unit} <sub>{low}–{high}</sub>" if interval else f"{value}{unit}"


def table(description: str) -> str:
    lines = dict(line.rsplit(": ", 1) for line in description.splitlines())
    chosen = lines.pop("arms", None)
    columns = [(arms(run), metric, bool(flags)) for run, metric, *flags in map(str.split, lines.values())]
    rows = [["Arm", *lines], [":--", *["--:"] * len(lines)]]
    for arm in chosen.split(", ") if chosen else columns[0][0]:
        assert any(arm in run for run, _, _ in columns), f"no run has the arm {arm}"
        label = "**`rewind`**" if arm == "rewind" else arm
        rows.append([label, *(figure(run.get(arm), metric, interval) for run, metric, interval in columns)])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def main() -> None:
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        text = page.read_text()
        filled = TABLE.sub(lambda found: f"{found[1]}\n{table(found[2])}\n{found[3]}", text)
        if "--check" not in sys.argv:
            page.write_text(filled)
        elif filled != text:
            sys.exit(f"the tables of {page.name} differ from reports/; run `just docs`")


if __name__ == "__main__":
    main()
