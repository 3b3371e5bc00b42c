import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

import pytest
import unloop
from conftest import TINY, Command


def test_a_text_is_the_one_that_the_command_writes(tiny: unloop.Model, command: Command) -> None:
    texts = unloop.generate(tiny, ["Once", "Once"], ["placebo:0.2", {"use": "top_k", "k": 9}], seeds=[3, 4], chat=True)
    flags = ["-s", "placebo:0.2", "-s", "top_k:9", "--chat", "--json", "--seed", 4, "--occurrence", 1]
    record = json.loads(command("generate", "-m", TINY, "--prompt", "Once", *flags).stdout)
    assert (texts[3].tokens, texts[3].text, len(texts[3].rewinds)) == (
        record["tokens"],
        record["text"],
        len(record["rewinds"]),
    )
    assert len({text.text for text in texts}) == 4
    assert texts.frame.seed.tolist() == [3, 4, 3, 4]


def test_a_notebook_strikes_out_discards_and_shows_markup_as_text() -> None:
    table = {"pieces": ["<b>", " cat", " <i>"], "logits": {"": [0, 2, 1]}}
    Path("table.json").write_text(json.dumps(table))
    shown = unloop.generate("table.json", "<b>", ["phrases:ban=cat", "greedy"], max_tokens=1)._repr_html_()
    assert "&lt;b&gt;</span><del" in shown and 'title="phrases"> cat' in shown and "</del> &lt;i&gt;" in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"strategies": ["top_pp"]}, "did you mean `top_p`"),
        ({"eos": "never"}, "`never`"),
        ({"max_tokens": -1}, "-1"),
        ({"prompts": ["a", None]}, "a prompt is text"),
        ({"prompts": ["a", [5000]]}, r"prompts\[1\]"),
        ({"prompts": ["word " * 600]}, "context"),
        ({"prompts": [[{"role": "assistant", "content": "Hi"}]]}, "end with the user's message"),
        ({"stop": ""}, "empty `stop`"),
        ({"model": "./absent"}, "no such file"),
    ],
)
def test_a_mistake_is_named(tiny: unloop.Model, arguments: dict[str, Any], message: str) -> None:
    with pytest.raises(ValueError, match=message):
        unloop.generate(**{"model": tiny, "prompts": "a"} | arguments)


def test_other_threads_run_and_ctrl_c_keeps_the_finished_texts() -> None:
    # A text that begins with `b` never ends.
    logits = {"": [0, None, None], "1": [None, None, 0]}
    Path("table.json").write_text(json.dumps({"pieces": ["b", "a", "<eos>"], "eos": [2], "logits": logits}))
    threading.Thread(target=lambda: (time.sleep(0.3), os.kill(os.getpid(), signal.SIGINT))).start()
    with pytest.raises(KeyboardInterrupt) as caught:
        unloop.generate("table.json", ["b", "a"], max_tokens=10**9)
    assert [(text.prompt, text.finish) for text in caught.value.texts] == [("a", "eos")]
    assert unloop.generate("table.json", "a")[0].finish == "eos", "the next call is not interrupted"


def test_a_forked_process_is_refused_rather_than_left_hanging(tiny: unloop.Model) -> None:
    with multiprocessing.get_context("fork").Pool(1) as pool, pytest.raises(RuntimeError, match="`spawn`"):
        pool.apply_async(unloop.generate, (TINY, "a")).get(timeout=20)


def test_generating_imports_nothing_heavy() -> None:
    code = f"import sys, unloop; unloop.generate({str(TINY)!r}, 'a'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "unloop" in modules and not {"torch", "transformers", "pandas"} & set(modules)
