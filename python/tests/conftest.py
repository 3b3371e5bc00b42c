import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import pytest
import unloop

ROOT = Path(__file__).resolve().parents[2]
TINY = ROOT / "tests/models/llama"
PROMPTS = ["The ferry had not run for a week.", "Once", "She said that the", "a b a b a"]

Command = Callable[..., subprocess.CompletedProcess[str]]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def tiny() -> unloop.Model:
    return unloop.Model(TINY)


@pytest.fixture
def command() -> Command:
    def run(*arguments: object) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [Path(sys.executable).with_name("unloop"), *map(str, arguments)], capture_output=True, text=True
        )

    return run
