"""With real weights."""

import json
import re
import subprocess
import sys
from pathlib import Path

import lm_eval
import pytest
import torch
import transformers
import unloop
import unloop.harness
from conftest import PROMPTS, ROOT, Command
from lm_eval.tasks import TaskManager

pytestmark = pytest.mark.hub


def python(*arguments: object) -> str:
    return subprocess.check_output([sys.executable, *map(str, arguments)], text=True)


def test_the_manual_s_examples_and_the_starter_run(command: Command) -> None:
    assert command("init").returncode == 0
    assert "rewind" in command("run", "experiments/starter.toml", "--limit", 2).stdout
    assert "echo by sentence" in python(ROOT / "examples/python/echo.py")
    for page in "README.md", "docs/python.md":
        Path("page.py").write_text("".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)))
        assert "seq_rep_4" in python("page.py")


def test_pythia_writes_what_generate_does() -> None:
    name = "EleutherAI/pythia-160m"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    for text in unloop.generate(f"transformers:{name}", PROMPTS, "greedy", max_tokens=32, precision="f32"):
        prompt = tokenizer(text.prompt, return_tensors="pt")
        written = model.generate(**prompt, max_new_tokens=32, do_sample=False)[0, prompt.input_ids.shape[1] :]
        assert text.tokens == [token for token in written.tolist() if token != tokenizer.eos_token_id]


def test_distilgpt2_rewinds_as_on_our_own_back_end() -> None:
    ours, theirs = (
        unloop.generate(f"{scheme}distilbert/distilgpt2", PROMPTS, ["rewind", "greedy"], max_tokens=80, eos="ban")
        for scheme in ("", "transformers:")
    )
    assert ours == theirs and any(text.rewinds for text in ours)


@pytest.mark.parametrize("is_chat", [False, True])
def test_the_harness_gets_the_answers_that_its_own_model_does(is_chat: bool) -> None:
    sums = [{"question": f"What is {a} + {b}?", "answer": str(a + b)} for a, b in [(1, 1), (2, 3), (47, 58), (10, 20)]]
    Path("sums.jsonl").write_text("\n".join(map(json.dumps, sums)))
    task = {
        "task": "sums",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": "sums.jsonl"}},
        "test_split": "test",
        "output_type": "generate_until",
        "doc_to_text": "Question: {{question}}\nAnswer:",
        "doc_to_target": "{{answer}}",
        "generation_kwargs": {"until": ["Question:", "\n\n"], "do_sample": False, "max_gen_toks": 16},
        "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
    }

    def answers(model: str, arguments: str) -> list[str]:
        results = lm_eval.simple_evaluate(
            model,
            f"pretrained=HuggingFaceTB/SmolLM2-135M-Instruct,{arguments}",
            tasks=[task],
            task_manager=TaskManager(include_defaults=False),
            device="cpu",
            apply_chat_template=is_chat,
        )
        return [sample["resps"][0][0] for sample in results["samples"]["sums"]]

    theirs = answers("hf", "dtype=float32")
    assert answers("unloop", "precision=f32,strategies=rewind") == theirs
    assert answers("unloop", "precision=f32,strategies=no_repeat_ngram:1") != theirs
