#!/usr/bin/env python3
"""Writes tests/data/samplers.jsonl: what llama.cpp's dynamic temperature and adaptive-p make of random logits.

Usage: reference_samplers.py LIBLLAMA, the path of llama.cpp's shared library.
"""

import ctypes
import json
import math
import random
import sys
from pathlib import Path

OUT = Path(__file__).resolve().parent.parent / "tests/data/samplers.jsonl"
SIZE = 24


class Candidate(ctypes.Structure):
    _fields_ = [("id", ctypes.c_int32), ("logit", ctypes.c_float), ("p", ctypes.c_float)]


class Candidates(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.POINTER(Candidate)),
        ("size", ctypes.c_size_t),
        ("selected", ctypes.c_int64),
        ("sorted", ctypes.c_bool),
    ]


llama = ctypes.CDLL(sys.argv[1])


def sampler(name: str, *arguments: float) -> ctypes.c_void_p:
    make = getattr(llama, f"llama_sampler_init_{name}")
    make.restype = ctypes.c_void_p
    return ctypes.c_void_p(make(*[ctypes.c_float(value) if isinstance(value, float) else value for value in arguments]))


def case(strategies: list[str], chain: list[ctypes.c_void_p], draws: int) -> str:
    """The logits that the chain leaves, after it has drawn some tokens from the same row."""
    logits = [round(random.gauss(0, 2), 2) for _ in range(SIZE)]
    output = []
    while True:
        data = (Candidate * SIZE)(*[Candidate(token, logit, 0) for token, logit in enumerate(logits)])
        candidates = Candidates(data, SIZE, -1, False)
        for link in chain:
            llama.llama_sampler_apply(link, ctypes.byref(candidates))
        if len(output) == draws:
            break
        output.append(candidates.data[candidates.selected].id)
        for link in chain:
            llama.llama_sampler_accept(link, output[-1])
    left = {c.id: round(c.logit, 5) for c in candidates.data[: candidates.size] if math.isfinite(c.logit)}
    after = [left.get(token) for token in range(SIZE)]
    return json.dumps({"strategies": strategies, "logits": logits, "output": output, "after": after}) + "\n"


random.seed(0)
cases = []
for k in [SIZE, 7, 1]:
    for t, spread, power in [(1.0, 0.5, 1.0), (0.4, 1.0, 2.0), (1.5, 0.3, 0.5)]:
        strategies = [f"top_k:{k}", f"temperature:{t}:range={spread}:exponent={power}"]
        cases.append(case(strategies, [sampler("top_k", k), sampler("temp_ext", t, spread, power)], 0))
for k in [SIZE, 5]:
    for target, decay, draws in [(0.55, 0.9, 0), (0.3, 0.5, 9), (0.9, 0.99, 30), (0.05, 0.0, 3)]:
        strategies = [f"top_k:{k}", f"adaptive_p:{target}:decay={decay}"]
        cases.append(case(strategies, [sampler("top_k", k), sampler("adaptive_p", target, decay, 1)], draws))
OUT.write_text("".join(cases))
