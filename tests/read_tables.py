"""Checks that pandas reads a run folder's tables with the right types."""

import json
import sys
from pathlib import Path

import pandas as pd
from pandas.api import types

run = Path(sys.argv[1])
records = [json.loads(line) for line in (run / "generations.jsonl").read_text().splitlines()]
metrics = pd.read_parquet(run / "metrics.parquet")
trace = pd.read_parquet(run / "trace.parquet")
summary = pd.read_csv(run / "summary.csv")

for frame, is_right, columns in [
    (metrics, types.is_string_dtype, ["model", "arm", "prompt_id", "finish"]),
    (metrics, types.is_integer_dtype, ["seed"]),
    (metrics, types.is_float_dtype, ["seq_rep_4", "draws_per_token", "p"]),
    (metrics, types.is_numeric_dtype, ["k"]),
    (trace, types.is_integer_dtype, ["draw", "position", "token"]),
    (trace, types.is_float_dtype, ["log_probability", "entropy"]),
    (trace, types.is_bool_dtype, ["kept"]),
    (summary, types.is_string_dtype, ["model", "arm"]),
    (summary, types.is_integer_dtype, ["n"]),
    (summary, types.is_float_dtype, ["seq_rep_4", "seq_rep_4_low", "distinct_4"]),
]:
    for column in columns:
        assert is_right(frame[column]), (column, frame[column].dtype)

assert len(metrics) == len(records) == summary.n.sum()
assert (metrics.groupby("arm").seq_rep_4.mean() - summary.set_index("arm").seq_rep_4).abs().max() < 1e-9
rewound = trace[trace.arm == "rewind"]
own = [record for record in records if record["arm"] == "rewind"]
assert len(rewound) == sum(record["drawn"] for record in own) > rewound.kept.sum()
assert rewound.kept.sum() == sum(len(record["tokens"]) + (record["finish"] == "eos") for record in own)
