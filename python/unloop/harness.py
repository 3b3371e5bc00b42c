"""A model for lm-evaluation-harness, so that its generation tasks run with any chain.

Importing this registers it as `unloop`, and `python -m unloop.harness` is the harness's command with it.
"""

import inspect
import json
import shlex
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from lm_eval.api.model import LM
from lm_eval.api.registry import register_model
from lm_eval.models.utils import normalize_gen_kwargs

from . import _native, _plugins
from ._generate import generate
from ._models import Model, Precision
from ._settings import File, listed, to_json

#: What comes before a chat's messages. They pass through the harness as JSON, so that strategies know who said what.
_CHAT = "\0chat\0"
#: The sampling settings that a task may have, in the order that transformers applies them. Each names a strategy.
_SAMPLING = ("temperature", "top_k", "top_p", "min_p")


class Unloop(LM):
    """Answers `generate_until`.

    Args:
        pretrained: Anything that `unloop.generate` takes as a model.
        strategies: The chain, as a list, or as one string with spaces between its links. Unless it has a
            `temperature` or chooses the token, the task's own greedy decoding or sampling follows it.
        plugins: Python files to load first.
        settings: Other keywords of `unloop.generate`, such as `seed`.
    """

    def __init__(
        self,
        pretrained: Any,
        strategies: str | Iterable[object] = (),
        *,
        plugins: File | Iterable[File] = (),
        precision: Precision = "checkpoint",
        device: str | None = None,
        batch_size: object = None,
        max_batch_size: object = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        for plugin in listed(plugins):
            _plugins.load(plugin)
        self._chain = shlex.split(strategies) if isinstance(strategies, str) else list(strategies)
        chain = to_json(self._chain)
        names = [spec["use"] if isinstance(spec, dict) else spec.split(":")[0] for spec in json.loads(chain)]
        self._has_own_sampling = _native.chooses_token(chain) or "temperature" in names
        if unknown := sorted(settings.keys() - inspect.signature(generate).parameters.keys()):
            raise TypeError(f"unloop.generate has no {', '.join(unknown)}; see `precision`, and NAME@REVISION")
        self._settings = settings
        self._model = pretrained
        # The harness asks for `cuda:0` and batches of one unless it is told otherwise, so only `cpu` is heeded.
        if isinstance(pretrained, str):
            self._model = Model(pretrained, precision=precision, device="cpu" if device == "cpu" else "auto")

    def generate_until(self, requests: list[Any], disable_tqdm: bool = False) -> list[str]:
        alike = defaultdict(list)
        for index, request in enumerate(requests):
            alike[json.dumps(request.args[1], sort_keys=True)].append(index)
        answers = [""] * len(requests)
        for task_settings, indices in alike.items():
            contexts = [requests[index].args[0] for index in indices]
            prompts = [json.loads(text.removeprefix(_CHAT)) if text.startswith(_CHAT) else text for text in contexts]
            keywords: dict[str, Any] = (
                self._keywords(json.loads(task_settings)) | {"progress": not disable_tqdm} | self._settings
            )
            texts = generate(self._model, prompts, **keywords)
            for index, text in zip(indices, texts, strict=True):
                answers[index] = text.text
                if text.error is None:
                    self.cache_hook.add_partial("generate_until", requests[index].args, text.text)
            if error := next((text.error for text in texts if text.error), None):
                raise RuntimeError(f"a text failed, and would count as a wrong answer:\n{error}")
        return answers

    def _keywords(self, task_settings: dict[str, Any]) -> dict[str, Any]:
        task = dict(normalize_gen_kwargs(task_settings))
        keywords = {"stop": [text for text in task.pop("until") if text], "max_tokens": task.pop("max_gen_toks")}
        if unknown := sorted(task.keys() - {*_SAMPLING, "do_sample"}):
            raise ValueError(f"the task sets {', '.join(unknown)}; remove that, and say it in `strategies`")
        sampling = [f"{name}:{task[name]}" for name in _SAMPLING if task.get(name, 0) > 0]
        ending = sampling if task["do_sample"] else ["greedy"]
        return keywords | {"strategies": self._chain if self._has_own_sampling else self._chain + ending}

    def apply_chat_template(self, chat_history: list[dict[str, str]], add_generation_prompt: bool = True) -> str:
        if not add_generation_prompt:
            raise NotImplementedError("a task cannot begin the assistant's reply; remove its `gen_prefix`")
        return _CHAT + json.dumps(chat_history)

    @property
    def tokenizer_name(self) -> str:
        return "unloop"

    def loglikelihood(self, requests: list[Any]) -> Any:
        raise NotImplementedError("no chain changes a likelihood, so run this task with the harness's `hf` model")

    loglikelihood_rolling = loglikelihood


if __name__ == "__main__":
    from lm_eval.__main__ import cli_evaluate

    # By its real name, so that nothing can register it twice.
    import unloop.harness  # noqa: F401

    cli_evaluate()
else:
    register_model("unloop")(Unloop)
