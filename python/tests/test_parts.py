import collections
import json
import math
from pathlib import Path
from typing import Any, Literal

import numpy
import pytest
import unloop
from conftest import PROMPTS, TINY
from unloop.testing import check_strategy


@unloop.strategy
class Frequency:
    amount: float = 0.5

    def start(self, path: unloop.Path) -> dict[str, Any]:
        return {"counts": collections.defaultdict(lambda: 0, path.counts())}

    def adjust(self, state: dict[str, Any], path: unloop.Path, next: unloop.Candidates) -> None:
        for token, count in state["counts"].items():
            next.penalise(token, count * self.amount)

    def accept(self, state: dict[str, Any], path: unloop.Path, step: unloop.Step) -> None:
        state["counts"][step.token] += 1


@unloop.strategy
class Arrays:
    def adjust(self, state: None, path: unloop.Path, next: unloop.Candidates) -> None:
        next.logits /= 0.5
        next.ban(7)
        next.keep_best(20)
        next.logits = numpy.where(next.logits < next.logits.max() + math.log(0.1), -numpy.inf, next.logits)


@unloop.strategy
class NoThe(unloop.Detector):
    cut: str = "word"

    def accept(self, state: None, path: unloop.Path, step: unloop.Step) -> unloop.Match | None:
        at = path.output_text.find("e")
        start = path.position(len(path.text) - len(path.output_text) + at)
        return unloop.Match.forbidden(start, len(path)) if at >= 0 else None


@pytest.mark.parametrize(
    ("python", "rust"),
    [
        ([Frequency(0.25)], ["penalties:frequency=0.25:last_n=-1"]),
        ([Arrays], ["temperature:0.5", "bad_words:ids=7", "top_k:20", "min_p:0.1"]),
    ],
)
@pytest.mark.parametrize("rest", [["placebo:0.2"], ["placebo:0.2", "greedy"], ["placebo:0.2", "beam:3"]])
def test_a_twin_of_a_rust_strategy_gives_the_same_tokens(
    tiny: unloop.Model, python: list[Any], rust: list[str], rest: list[str]
) -> None:
    ours, theirs, neither = (
        unloop.generate(tiny, PROMPTS, chain + rest, max_tokens=60, eos="ban") for chain in (python, rust, [])
    )
    assert ours == theirs and ours != neither
    assert "beam:3" in rest or all(text.rewinds for text in ours)


def test_a_detector_takes_the_shared_keys(tiny: unloop.Model) -> None:
    def texts(*chain: object) -> unloop.Texts:
        return unloop.generate(tiny, PROMPTS, chain, max_tokens=60, eos="ban")

    assert all("e" not in text.text and text.rewinds[0].by == "no_the" for text in texts(NoThe()))
    assert texts(NoThe()) == texts("no_the:cut=word") != texts(NoThe(cut="start"))
    assert {text.finish for text in texts("no_the:repair=stop")} == {"cut"}


def test_the_detour_test_passes_sound_strategies_and_fails_others() -> None:
    check_strategy(Frequency(), Arrays(), NoThe())
    calls = []

    @unloop.strategy
    class Leaky:
        amount: float

        def adjust(self, state: None, path: unloop.Path, next: unloop.Candidates) -> None:
            calls.append(1)
            next.penalise(0, self.amount * len(calls))

    with pytest.raises(AssertionError, match="a detour left a trace"):
        check_strategy(Leaky(0.01))
    with pytest.raises(AssertionError, match="never changed a logit"):
        check_strategy(Leaky(0))


def test_an_exception_fails_its_own_text_with_the_author_s_traceback(tiny: unloop.Model) -> None:
    @unloop.strategy
    class Fussy:
        def adjust(self, state: None, path: unloop.Path, next: unloop.Candidates) -> None:
            next.penalise(0, 1 / (not path.text.startswith("Once")))

    with pytest.warns(RuntimeWarning, match=r"(?s)1 of 4 .*test_parts.py.*startswith.*ZeroDivisionError"):
        texts = unloop.generate(tiny, PROMPTS, [Fussy()], max_tokens=5, eos="ban")
    assert texts.frame.finish.tolist() == ["length", "error", "length", "length"]
    assert "_hooks.py" not in texts[1].error


@pytest.mark.parametrize(
    ("hook", "body", "message"),
    [
        ("adjust", lambda self, state, path, next: state.append(1), "only `accept` may"),
        ("adjust", lambda self, state, path, next: self.seen.append(1), "changed `self.seen`"),
        ("adjust", lambda self, state, path, next: next.logits * 2, "would be lost"),
        ("adjust", lambda self, state, path, next: next.logits.fill(math.nan), "NaN"),
        ("adjust", lambda self, state, path, next: next.ban(400), "no token 400"),
        ("accept", lambda self, state, path, step: setattr(self, "count", 1), "changed `self.count`"),
        ("accept", lambda self, state, path, step: [*state, 1], "change the state in place"),
        ("accept", lambda self, state, path, step: unloop.Match.unwanted(0, 1), "unloop.Detector"),
        ("accept", lambda self, state, path, step: path.record(len(path) - 1).entropy, "`needs`"),
    ],
)
def test_a_hook_that_would_go_wrong_unseen_fails(tiny: unloop.Model, hook: str, body: Any, message: str) -> None:
    members = {hook: body, "start": lambda self, path: [], "bind": lambda self, _: setattr(self, "seen", [])}
    with pytest.warns(RuntimeWarning, match=message):
        unloop.generate(tiny, "a", [unloop.strategy(type("Wrong", (), members))])


def test_what_would_be_lost_on_the_way_to_the_engine_is_refused(tiny: unloop.Model) -> None:
    def counter() -> Any:
        return unloop.strategy(type("Counter", (), {"start": lambda *_: 0, "accept": lambda *_: None}))

    with pytest.warns(RuntimeWarning, match="a bare int"):
        unloop.generate(tiny, "a", [counter()])
    with pytest.raises(ValueError, match="two classes are called `counter`"):
        unloop.generate(tiny, "a", [counter(), counter()])
    steered = Frequency()
    steered.vector = [1, 2]
    with pytest.raises(ValueError, match="`vector` was changed"):
        unloop.generate(tiny, "a", [steered])


def test_what_a_hook_is_lent_cannot_be_used_later(tiny: unloop.Model) -> None:
    kept = []

    @unloop.strategy
    class Keeper:
        def adjust(self, state: None, path: unloop.Path, next: unloop.Candidates) -> None:
            kept.extend([path, next])

    unloop.generate(tiny, "a", [Keeper()], max_tokens=1)
    for use in lambda: kept[0].tokens, lambda: kept[1].ban(0):
        with pytest.raises(RuntimeError, match="only be used inside the hook"):
            use()


def test_keys_are_checked_before_a_model_loads() -> None:
    @unloop.strategy
    class Keys:
        size: int
        mode: Literal["a", "b"] = "a"

        def __post_init__(self) -> None:
            if self.size < 0:
                raise ValueError("`size` cannot be negative")

        def adjust(self, state: None, path: unloop.Path, next: unloop.Candidates) -> None: ...

    cases = {"keys": "'size'", "keys:-1": "cannot be negative", "keys:1.5": "whole", "keys:1:mode=c": "one of a, b"}
    for spec, message in cases.items():
        with pytest.raises(ValueError, match=message):
            unloop.generate("no/model", "a", [spec])
    with pytest.raises(ValueError, match="`greedy` is taken"):
        unloop.strategy(name="greedy")(Keys)


def test_a_strategy_reads_what_its_needs_ask_for(tiny: unloop.Model) -> None:
    seen = []

    @unloop.strategy
    class Reader:
        def needs(self) -> unloop.Needs:
            return unloop.Needs(measures=["entropy"], hidden_states=True, second_models=[str(TINY)])

        def adjust(self, state: None, path: unloop.Path, next: unloop.Candidates) -> None:
            seen.append(path.hidden_state(len(path) - 1).shape == (24,))
            seen.append((path.logits_of(str(TINY)) == next.logits).all())

        def accept(self, state: None, path: unloop.Path, step: unloop.Step) -> None:
            seen.append(path.record(len(path) - 1).entropy == pytest.approx(step.model.entropy))

        def mask(self, state: None) -> None: ...

    unloop.generate(tiny, "Once", [Reader(), "greedy"], max_tokens=2)
    assert seen == [True] * 6


def test_a_search_aims_at_a_python_score() -> None:
    @unloop.scorer
    class Liking:
        odds: float = 1.0

        def score(self, texts: list[unloop.Draft]) -> list[float]:
            return [math.log(self.odds) * text.text.count("b") for text in texts]

    Path("coin.json").write_text(json.dumps({"pieces": ["a", "b"], "logits": {"": [0, 0]}}))
    texts = unloop.generate(
        "coin.json", "a", [{"use": "smc", "particles": 64, "score": Liking(4)}], max_tokens=2, seeds=range(300)
    )
    assert "".join(text.text for text in texts).count("b") / 600 == pytest.approx(0.8, abs=0.06)
