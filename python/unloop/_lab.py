"""Experiments, metrics and the search for loops, with data frames for results."""

import contextlib
import dataclasses
import json
import os
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from . import _native
from ._models import Device, Precision, named
from ._reporter import Reporter
from ._settings import File, listed, to_json, without_none
from ._texts import Text

if TYPE_CHECKING:
    import pandas

#: What tells one text of a run from another.
_IDENTITY = ["model", "arm", "prompt_id", "turn", "seed"]
_OF_RECORD = ["prompt", "text", "tokens", "error"]


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    """The results in a run folder."""

    folder: Path
    summary: "pandas.DataFrame" = dataclasses.field(repr=False)
    """A row for each model and arm: each metric, and its interval."""
    comparisons: "pandas.DataFrame" = dataclasses.field(repr=False)
    """Each arm against the baseline, on each metric."""
    pairwise: "pandas.DataFrame" = dataclasses.field(repr=False)
    """Each arm against each other, on the main table's metrics."""
    texts: "pandas.DataFrame" = dataclasses.field(repr=False)
    """A row for each generation: its prompt, text and tokens, and its own value of each metric."""

    @classmethod
    def read(cls, folder: File) -> Self:
        """Reads a folder that has been reported on."""
        import pandas

        folder = Path(folder)
        with open(folder / "generations.jsonl", encoding="utf-8") as lines:
            records = ({"turn": 0} | json.loads(line) for line in lines)
            rows = [[record.get(name) for name in _IDENTITY + _OF_RECORD] for record in records]
        texts = pandas.DataFrame(rows, columns=_IDENTITY + _OF_RECORD)
        metrics = pandas.read_parquet(folder / "metrics.parquet")
        texts = texts.merge(metrics, "left", on=_IDENTITY, suffixes=("", "_metric"))
        summary, comparisons = _read_csv(folder / "summary.csv"), _read_csv(folder / "comparisons.csv")
        # A report of 0.1.0 has no such table.
        pairwise = _read_csv(folder / "pairwise.csv") if (folder / "pairwise.csv").exists() else comparisons[:0]
        return cls(folder, summary, comparisons, pairwise, texts)


def _read_csv(file: Path) -> "pandas.DataFrame":
    import pandas

    def name(cell: str) -> str:
        """Without the mark that keeps a spreadsheet from taking it for a formula."""
        return cell[1:] if cell.startswith("'") and cell[1:].lstrip().startswith(tuple("=+-@")) else cell

    return pandas.read_csv(file, converters=dict.fromkeys(["model", "arm", "baseline"], name))


def run(
    experiment: File | Mapping[str, Any],
    *,
    out: File | None = None,
    model: Any = (),
    prompts: File | None = None,
    limit: int | None = None,
    redo: str | Iterable[str] = (),
    tokenizer: Any = None,
    device: Device | None = None,
    batch: int | None = None,
    kv_memory: int | None = None,
    progress: bool = True,
) -> Run:
    """Runs an experiment: generates what is missing, scores it and reports.

    Args:
        experiment: Its file, or a dict with the same keys. In a dict, a strategy may be an instance, `model`
            may be in memory, `prompts` may be a list or a data frame, and `name` stands for the file's.
        out: The run folder. Unset, it is `reports/NAME`.
        model: Models to use instead of the experiment's.
        prompts: A dataset to use instead of the experiment's.
        limit: Uses only this many prompts.
        redo: Arms to generate again.
        tokenizer: For a model in memory. Unset, it is the one saved with the model.
        device: Where models run.
        batch: How many different texts share a pass of the model.
        kv_memory: The most bytes of KV cache.
        progress: Shows bars and notes.

    After Ctrl-C, the same call goes on from the texts that were finished.
    """
    with contextlib.ExitStack() as stack:
        source = _table(experiment, tokenizer, stack) if isinstance(experiment, Mapping) else {"file": experiment}
        request = {
            "experiment": source,
            "out": out,
            "models": [stack.enter_context(named(one, tokenizer)) for one in _models(model)],
            "prompts": prompts,
            "limit": limit,
            "redo": listed(redo),
            "device": device,
            "engine": {"batch": batch, "kv_memory": kv_memory},
        }
        folder, failure = _native.run(to_json(request), stack.enter_context(Reporter(progress)))
    if failure:
        warnings.warn(failure, RuntimeWarning, stacklevel=2)
    return Run.read(folder)


def _models(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _table(experiment: Mapping[str, Any], tokenizer: Any, stack: contextlib.ExitStack) -> dict[str, Any]:
    settings = {key: value for key, value in experiment.items() if value is not None}
    name = settings.pop("name", "experiment")
    if "model" in settings:
        settings["model"] = [stack.enter_context(named(model, tokenizer)) for model in _models(settings["model"])]
    prompts = settings.get("prompts", {})
    prompts = dict(prompts) if isinstance(prompts, Mapping) else {"file": prompts}
    if "file" in prompts:
        file = stack.enter_context(_as_file(prompts["file"], prompts.get("column", "prompt"), "prompts"))
        settings["prompts"] = prompts | {"file": file}
    return {"table": {"name": name, "settings": without_none(settings)}}


@contextlib.contextmanager
def _as_file(texts: Any, column: str, name: str = "texts") -> Iterator[File]:
    """A file as it is, or else a temporary one with the rows of a data frame or the items of a list."""
    if isinstance(texts, str | os.PathLike):
        yield texts
        return

    def row(item: Any) -> Any:
        if isinstance(item, Text):
            return {"prompt": item.prompt, column: item.text}
        return item if isinstance(item, Mapping) else {column: item}

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, f"{name}.jsonl")
        if hasattr(texts, "columns"):
            texts.to_json(file, orient="records", lines=True, default_handler=str)
        else:
            file.write_text("".join(to_json(row(item)) + "\n" for item in texts))
        yield file


def score(
    texts: "File | Iterable[Any] | pandas.DataFrame",
    *,
    column: str = "text",
    tokenizer: File | None = None,
    judge: File | None = None,
    embedder: File | None = None,
    references: "File | Iterable[Any] | pandas.DataFrame | None" = None,
    phrases: File | None = None,
    precision: Precision = "checkpoint",
    device: Device = "auto",
    progress: bool = True,
) -> "pandas.DataFrame":
    """Measures texts from any tool: one row, with a column for each metric that has a value.

    `texts` is a file, a data frame, a list of strings or what `generate` returned. The keywords are the options
    of `unloop score`.
    """
    import pandas

    with contextlib.ExitStack() as stack:
        request = {
            "column": column,
            "tokenizer": tokenizer,
            "judge": judge,
            "embedder": embedder,
            "references": None if references is None else stack.enter_context(_as_file(references, column)),
            "phrases": phrases,
            "precision": precision,
            "device": device,
        }
        file, reporter = stack.enter_context(_as_file(texts, column)), stack.enter_context(Reporter(progress))
        return pandas.DataFrame([dict(_native.score(file, to_json(request), reporter))])


def scan(
    texts: "File | Iterable[Any] | pandas.DataFrame",
    *,
    column: str = "text",
    rule: str | None = None,
    tokenizer: File | None = None,
    out: File | None = None,
) -> "pandas.DataFrame":
    """Finds loops in texts from any tool: a row for each, with `id`, `kind`, `onset` and `detected`.

    The last three are missing where there is no loop, and offsets count characters. `texts` is as for `score`,
    and the keywords are the options of `unloop scan`.
    """
    import pandas

    request = {"column": column, "rule": rule, "tokenizer": tokenizer, "out": out}
    with _as_file(texts, column) as file, Reporter(True) as reporter:
        findings = json.loads(_native.scan(file, to_json(request), reporter))
    frame = pandas.DataFrame(findings, columns=["id", "kind", "onset", "detected"])
    return frame.astype({"onset": "Int64", "detected": "Int64"})
