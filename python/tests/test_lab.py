import os
import re
import subprocess
import sys
from pathlib import Path

import pandas
import pytest
import unloop
from conftest import PROMPTS, TINY, Command

PLUGIN = '''
import unloop
import re
from pathlib import Path
from helper import scale

VOWEL = re.compile("[aeiou]")

@unloop.strategy
class Last:
    """Penalises the newest token."""
    amount: float = 1.0
    """How much."""

    def adjust(self, state, path, next):
        next.penalise(path.tokens[-1], scale(self.amount))

@unloop.strategy
class First:
    words: Path = Path("words.txt")

    def adjust(self, state, path, next):
        if path.text[0] in {"x", "y", "z"} or VOWEL.match(self.words.read_text()):
            next.ban(path.tokens[0])

@unloop.metric(goal="lower")
def characters(sample):
    return len(sample.text)
'''
EXPERIMENT = f"""
model = "{TINY}"
plugins = ["mine.py"]
max_tokens = 8
prompts = {{ file = "prompts.txt" }}
arm = [
    {{ name = "first", strategies = ["first"] }},
    {{ name = "last", strategies = ["last:${{n}}"], sweep = {{ n = [1, 2] }} }},
]
"""


@pytest.fixture
def study() -> Path:
    folder = Path("study")
    folder.mkdir()
    (folder / "mine.py").write_text(PLUGIN)
    (folder / "words.txt").write_text("cat")
    (folder / "helper.py").write_text("def scale(x): return 2 * x")
    (folder / "prompts.txt").write_text("\n".join(PROMPTS))
    (folder / "trial.toml").write_text(EXPERIMENT)
    return folder


def edit(file: Path, old: str, new: str) -> None:
    file.write_text(file.read_text().replace(old, new))


def test_editing_a_plugin_redoes_just_its_arms(study: Path, command: Command) -> None:
    def made() -> int:
        ran = command("run", study / "trial.toml")
        assert ran.returncode == 0, ran.stderr
        return int(re.findall(r"(\d+) to make", ran.stderr)[0])

    assert [made(), made()] == [12, 0]
    edit(study / "mine.py", "import unloop", "# A comment.\nimport unloop")
    assert made() == 0
    edit(study / "helper.py", "2 *", "3 *")
    assert made() == 8
    for file, old, new in ("mine.py", '"z"', '"T"'), ("mine.py", "aeiou", "ae"), ("words.txt", "cat", "ant"):
        edit(study / file, old, new)
        assert made() == 4
    assert "characters" in Path("reports/trial/summary.csv").read_text()
    assert "only with --plugin" in command("report", "reports/trial").stderr


def test_an_edit_is_noticed_within_one_process(study: Path, capsys: pytest.CaptureFixture[str]) -> None:
    run = unloop.run(study / "trial.toml")
    assert run.summary.arm.tolist() == ["first", "last n=1", "last n=2"]
    assert len(run.texts) == 12 and run.texts.characters.notna().any()
    assert set(run.pairwise.baseline) == set(run.summary.arm)
    (run.folder / "pairwise.csv").unlink()
    assert unloop.Run.read(run.folder).pairwise.empty
    edit(study / "helper.py", "2 *", "9 *")
    unloop.run(study / "trial.toml")
    assert "4 reused, 8 to make" in capsys.readouterr().err


def test_a_plugin_has_help_and_can_be_explained(study: Path, command: Command) -> None:
    plugin = ["--plugin", study / "mine.py"]
    described = command("strategies", "last", *plugin).stdout
    assert "Penalises the newest token." in described and "amount (a number; default 1.0" in described
    assert "How much." in described
    assert "last" in command("explain", "-m", TINY, "--prompt", "a", "-s", "last:9", *plugin).stdout
    edit(study / "mine.py", "import unloop", "import unlop")
    broken = command("run", study / "trial.toml")
    assert broken.returncode != 0 and 'mine.py", line 2' in broken.stderr and "trial.toml:3" in broken.stderr


def test_ctrl_c_in_a_run_loses_no_finished_text(
    capsys: pytest.CaptureFixture[str], monkeypatch: pytest.MonkeyPatch
) -> None:
    @unloop.strategy
    class Tiring:
        def adjust(self, state: None, path: unloop.Path, next: unloop.Candidates) -> None:
            if path.text.startswith("She") and os.environ.get("TIRED"):
                raise KeyboardInterrupt

    experiment = {"model": TINY, "max_tokens": 4, "prompts": PROMPTS, "arm": [{"name": "-a", "strategies": [Tiring]}]}
    monkeypatch.setenv("TIRED", "1")
    with pytest.raises(KeyboardInterrupt):
        unloop.run(experiment, batch=1)
    monkeypatch.delenv("TIRED")
    run = unloop.run(experiment)
    assert "2 reused, 2 to make" in capsys.readouterr().err
    assert run.texts.prompt.tolist() == PROMPTS and run.summary.arm.tolist() == ["-a"]


def test_a_dict_s_mistake_is_named() -> None:
    with pytest.raises(ValueError, match="the experiment: unknown field `max_token`"):
        unloop.run({"model": TINY, "max_token": 4})


def test_texts_are_scored_and_scanned_from_a_list_a_frame_or_a_file() -> None:
    texts = ["All is well at the mill.", "Né. " + "It was a good day to be out. " * 30]
    frame = pandas.DataFrame({"text": texts})
    frame.to_csv("texts.csv")
    for given in texts, frame, "texts.csv":
        assert unloop.score(given).stuck_rate.tolist() == [0.5]
        found = unloop.scan(given)
        assert found.kind.isna().tolist() == [True, False] and found.onset[1] < 40


def test_a_metric_that_raises_is_blank_for_that_text_alone() -> None:
    code = "import unloop; unloop.metric(name='inverse')(lambda sample: 1 / len(sample.text))"
    code += "; print(unloop.score(['', 'ab']).inverse[0])"
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ran.stdout == "0.5\n" and "ZeroDivisionError" in ran.stderr
