"""Decoding with backtracking for language models, and a lab that measures whether it helps."""

from ._generate import Interrupted, generate
from ._lab import Run, run, scan, score
from ._metric import Sample, metric
from ._models import Model
from ._native import Candidates, Distribution, Match, Path, Step, TokenRecord, Vocabulary, __version__
from ._part import Detector, Draft, Needs, scorer, strategy
from ._texts import Rewind, Text, Texts

__all__ = [
    "Candidates",
    "Detector",
    "Distribution",
    "Draft",
    "Interrupted",
    "Match",
    "Model",
    "Needs",
    "Path",
    "Rewind",
    "Run",
    "Sample",
    "Step",
    "Text",
    "Texts",
    "TokenRecord",
    "Vocabulary",
    "__version__",
    "generate",
    "metric",
    "run",
    "scan",
    "score",
    "scorer",
    "strategy",
]
