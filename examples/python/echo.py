"""A detector, a metric and an experiment, all in Python. Run it with `python examples/python/echo.py`."""

import dataclasses
import itertools

import unloop


@dataclasses.dataclass
class Seen:
    """Each n-gram of the output so far."""

    ngrams: set[tuple[int, ...]] = dataclasses.field(default_factory=set)


@unloop.strategy
class Echo(unloop.Detector):
    """Takes back a run of tokens that the output has had before."""

    length: int = 4
    """How many tokens the run has."""

    def start(self, path: unloop.Path) -> Seen:
        return Seen()

    def accept(self, state: Seen, path: unloop.Path, step: unloop.Step) -> unloop.Match | None:
        if len(path) - path.prompt_len < self.length:
            return None
        ngram = tuple(path.tail(self.length))
        is_echo = ngram in state.ngrams
        # A rewind restores the set, so there is nothing to undo.
        state.ngrams.add(ngram)
        return unloop.Match.unwanted(len(path) - self.length, len(path)) if is_echo else None


@unloop.metric(goal="lower")
def doubled_words(sample: unloop.Sample) -> float | None:
    """The share of words that equal the word before them."""
    pairs = list(itertools.pairwise(sample.text.split()))
    return sum(one == other for one, other in pairs) / len(pairs) if pairs else None


def main() -> None:
    model = "distilbert/distilgpt2"
    prompts = ["The old mill", "She opened the letter and", "The council voted to"]

    text = unloop.generate(model, prompts[0], [Echo(3), "greedy"], max_tokens=40)[0]
    print(text.prompt + text.text)
    print("Taken back:", [rewind.discarded for rewind in text.rewinds])

    arms = [
        {"name": "greedy"},
        {"name": "echo", "strategies": ["echo:${length}"], "sweep": {"length": [3, 6]}},
        {"name": "echo by sentence", "strategies": [Echo(6, cut="sentence")]},
    ]
    run = unloop.run(
        {"name": "echo", "model": model, "prompts": prompts, "max_tokens": 64, "common": ["greedy"], "arm": arms}
    )
    print(run.summary[["arm", "seq_rep_4", "doubled_words", "draws_per_token"]])


if __name__ == "__main__":
    main()
