#!/usr/bin/env python3
"""Runs the CUDA back end with no GPU: the real NVRTC compiles its kernels, and a stand-in driver counts its calls.

It takes the unloop program, built with `cuda`, and needs a C compiler and the `cuda` group's packages.
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from huggingface_hub.constants import HF_HOME

HERE = Path(__file__).resolve().parent
TOOLKIT = Path(sysconfig.get_path("purelib"), "nvidia/cu13")
#: Its weights are bf16, and its sizes suit tensor cores.
MODEL, LAYERS = "HuggingFaceTB/SmolLM2-135M", 30
CAPABILITIES = {"Turing": 75, "Ampere": 80, "Hopper": 90}


def counts(scratch: Path, capability: int, command: list[str], headers: Path = TOOLKIT) -> dict[str, int]:
    with tempfile.NamedTemporaryFile(dir=scratch) as written:
        environment = os.environ | {
            "CUDA_PATH": str(headers),
            "LD_LIBRARY_PATH": f"{scratch}:{TOOLKIT / 'lib'}",
            "HF_HOME": HF_HOME,
            "XDG_CACHE_HOME": str(scratch),
            "FAKE_CAPABILITY": str(capability),
            "FAKE_COUNTS": written.name,
        }
        ended = subprocess.run(
            [sys.argv[1], *command, "--device", "cuda"], env=environment, check=False, capture_output=True, text=True
        )
        assert ended.returncode == 0, f"sm_{capability}: {ended.stderr}"
        return json.load(written)


def check_compiling(scratch: Path, name: str) -> None:
    """Prompts of falling lengths meet every size of tile, beams copy pages, and the tiny models have the rest."""
    capability = CAPABILITIES[name]
    texts = scratch / f"{name}.json"
    texts.write_text(json.dumps(["a " * 200] * 2 + ["b " * 14]))
    experiment = scratch / f"{name}.toml"
    experiment.write_text(
        f'max_tokens = 2\neos = "ban"\nprompts.file = "{texts.name}"\nmodel = "{MODEL}"\n'
        '[[arm]]\nname = "edits"\nstrategies = ["penalties:1.1", "top_p"]\n'
        '[[arm]]\nname = "beams"\nstrategies = ["beam:12"]\n'
    )
    for index, model in enumerate([MODEL, HERE.parent / "models/gpt2", HERE.parent / "models/gemma3"]):
        command = ["run", str(experiment), "--model", str(model), "--out", str(scratch / f"{name}-{index}")]
        seen = counts(scratch, capability, command)
        print(f"{name}, {Path(model).name}: {seen['kernels']} kernels, {seen['on_tensor_cores']} on tensor cores")
        if model == MODEL:
            assert (seen["on_tensor_cores"] > 0) == (capability >= 80)


def check_a_step(scratch: Path) -> None:
    command = ["generate", "-m", MODEL, "--prompt", "a", "-s", "greedy", "--no-drafting", "--max-tokens"]
    short, long = (counts(scratch, 90, [*command, str(tokens)]) for tokens in (4, 5))
    step = {key: long[key] - short[key] for key in ("launches", "waits", "bytes_sent", "bytes_fetched")}
    print(f"A greedy step of {LAYERS} layers: {step}")
    assert step["launches"] <= 9 * LAYERS + 7 and step["waits"] == 1 and step["bytes_fetched"] <= 64


def check_the_cache(scratch: Path) -> None:
    """A second run compiles nothing, and neither a torn cache nor one that cannot be written stops a run."""
    command = ["generate", "-m", str(HERE.parent / "models/gpt2"), "--prompt", "a", "--max-tokens", "2"]
    first = counts(scratch, 86, command)
    (cache,) = scratch.glob("unloop/kernels/*/sm_86-*/**/*.cbor")
    kept = cache.read_bytes()
    # Nothing can be compiled without the headers.
    assert counts(scratch, 86, command, headers=scratch) == first
    cache.write_bytes(kept[: len(kept) // 2])
    assert counts(scratch, 86, command) == first == counts(scratch, 86, command)
    shutil.rmtree(scratch / "unloop")
    (scratch / "unloop").touch()
    assert counts(scratch, 86, command) == first


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        scratch = Path(folder)
        subprocess.run(["cc", "-shared", "-fPIC", "-o", scratch / "libcuda.so", HERE / "driver.c"], check=True)
        (scratch / "libnvrtc.so").symlink_to(TOOLKIT / "lib/libnvrtc.so.13")
        check_a_step(scratch)
        list(pool.map(lambda name: check_compiling(scratch, name), CAPABILITIES))
        check_the_cache(scratch)


if __name__ == "__main__":
    main()
