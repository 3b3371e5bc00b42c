#!/usr/bin/env python3
"""A `check` command for HumanEval: runs the reply's first block of code against the row's tests.

The code gets limits on its time, memory and files, and a scratch folder. That is no sandbox: it can do what you can.
"""

import json
import os
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

SECONDS = 10
LIMITS = {resource.RLIMIT_CPU: SECONDS, resource.RLIMIT_AS: 1 << 30, resource.RLIMIT_FSIZE: 1 << 20}


def program(reply: str, row: dict[str, str]) -> str:
    """The prompt comes first, for its imports and helpers. The reply may finish its function, or define it anew."""
    fenced = re.search(r"```\w*\n(.*?)(?:```|\Z)", reply, re.DOTALL)
    code = fenced[1] if fenced else reply
    return f"{row['prompt']}\n{code}\n\n{row['test']}\n\ncheck({row['entry_point']})\nprint({row['task_id']!r})"


def set_limits() -> None:
    for kind, limit in LIMITS.items():
        resource.setrlimit(kind, (limit, limit))


def passes(reply: str, row: dict[str, str]) -> bool:
    with tempfile.TemporaryDirectory() as scratch, Path(scratch, "output").open("w+", errors="replace") as output:
        command = [sys.executable, "-I", "-c", program(reply, row)]
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": subprocess.DEVNULL}
        try:
            done = subprocess.run(command, cwd=scratch, env={}, timeout=2 * SECONDS, preexec_fn=set_limits, **streams)
        except (subprocess.TimeoutExpired, ValueError):
            return False
        output.seek(0)
        # Code that exits early has not passed the tests.
        return done.returncode == 0 and output.read().endswith(row["task_id"] + "\n")


if __name__ == "__main__":
    sys.exit(0 if passes(sys.stdin.read(), json.loads(Path(os.environ["UNLOOP_ROW"]).read_text())) else 1)
