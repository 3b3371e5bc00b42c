from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path as _FilePath
from typing import Any, final

import numpy
from numpy.typing import NDArray

__version__: str

@final
class Vocabulary:
    """A model's tokens. It can be used in `bind` and in hooks."""

    def __len__(self) -> int: ...
    @property
    def end_tokens(self) -> list[int]: ...
    def encode(self, text: str) -> list[int]: ...
    def decode(self, tokens: Sequence[int]) -> str: ...
    def spellings(self, word: str) -> list[list[int]]:
        """The tokens of `word` as it stands, and with a space before it."""
    def is_special(self, token: int) -> bool:
        """Whether it is a control token rather than text."""
    def is_separator(self, token: int) -> bool:
        """Whether it is made of spaces and punctuation alone."""

@final
class Path:
    """The text so far, prompt included. A position counts tokens from the start of the prompt."""

    def __len__(self) -> int: ...
    @property
    def prompt_len(self) -> int: ...
    @property
    def tokens(self) -> list[int]:
        """A new list of them all. For a long text, `tail` and `counts` are quicker."""
    @property
    def output(self) -> list[int]:
        """The tokens after the prompt."""
    def tail(self, count: int) -> list[int]:
        """The newest `count` tokens."""
    @property
    def text(self) -> str: ...
    @property
    def output_text(self) -> str: ...
    def text_of(self, start: int, end: int) -> str:
        """The text of the tokens at these positions."""
    def position(self, offset: int) -> int:
        """The position of the token that holds the character `text[offset]`."""
    @property
    def vocabulary(self) -> Vocabulary: ...
    def counts(self, start: int = 0) -> dict[int, int]:
        """How often each token occurs from position `start` on."""
    def positions(self, token: int) -> list[int]:
        """The positions that hold `token`, newest first."""
    def tail_matches(self, start: int = 0) -> list[tuple[int, int]]:
        """The start and end of each earlier occurrence of the text's tail, at its full length, newest first."""
    def extensions(self, min_len: int, start: int = 0) -> dict[int, int]:
        """Each token that would extend such an occurrence of `min_len` or more, with the longest one's length."""
    def is_boundary(self, position: int) -> bool:
        """Whether the token there starts at a word boundary."""
    def is_template(self, position: int) -> bool:
        """Whether the token there came from a chat template rather than from a message."""
    def is_mid_word(self, token: int) -> bool:
        """Whether `token`, if it came next, would start inside a word."""
    def record(self, position: int) -> TokenRecord:
        """What was noted of a token of the output, as `needs` asked."""
    @property
    def frontier(self) -> int:
        """The earliest position that can still be taken back."""
    @property
    def is_ending(self) -> bool:
        """Whether the newest token ends the text, unless a rewind takes it back."""
    @property
    def last_rewind(self) -> int | None:
        """Where this strategy's last rewind landed."""
    def retries(self, position: int) -> int:
        """How often a rewind has landed there."""
    def coin(self, probability: float) -> bool:
        """True with that probability. Use it in place of `random`, so that the seed decides the text."""
    def hidden_state(self, position: int) -> NDArray[numpy.float32]:
        """In `adjust`, if `needs` asks for hidden states: the last layer's, after the final norm."""
    def logits_of(self, model: str) -> NDArray[numpy.float32]:
        """In `adjust`: the logits for the next token of a second model that `needs` names."""

@final
class TokenRecord:
    """In nats. Reading a measure that no part's `needs` asked for raises."""

    @property
    def log_probability(self) -> float: ...
    @property
    def entropy(self) -> float: ...
    @property
    def lead(self) -> float:
        """How far the model put the token above the best other one."""
    @property
    def lead_over_unbanned(self) -> float: ...
    @property
    def chain_logit(self) -> float: ...
    @property
    def chain_log_probability(self) -> float: ...
    @property
    def is_inserted(self) -> bool: ...

@final
class Candidates:
    """The tokens that could come next. Nothing brings back one that has been removed."""

    logits: NDArray[numpy.float32]
    """One for each token of the vocabulary, with minus infinity for those removed. Change it in place, or assign."""
    def ban(self, token: int) -> None: ...
    def penalise(self, token: int, amount: float) -> None:
        """Lowers its logit by `amount`."""
    def divide(self, token: int, divisor: float) -> None:
        """Divides a positive logit and multiplies any other, so that over 1 is always a penalty."""
    def keep_best(self, count: int) -> None: ...
    def keep_nucleus(self, mass: float) -> None:
        """Keeps the shortest run of the likeliest tokens whose probability reaches `mass`."""
    def keep_probable(self, least: float) -> None:
        """Keeps the tokens whose probability reaches `least`, and in any case the likeliest."""

@final
class Distribution:
    """Logits read as probabilities, in nats."""

    @property
    def logits(self) -> NDArray[numpy.float32]: ...
    @property
    def entropy(self) -> float: ...
    @property
    def best(self) -> int | None: ...
    def log_probability(self, token: int) -> float: ...
    def lead(self, token: int) -> float:
        """How far its logit is above that of the best other token."""

@final
class Step:
    """The draw just made."""

    @property
    def token(self) -> int: ...
    @property
    def model(self) -> Distribution:
        """What the model predicted."""
    @property
    def chain(self) -> Distribution:
        """What the chain left to draw from."""
    @property
    def own_input(self) -> Distribution | None:
        """The candidates as they reached this strategy, if its `needs` ask for them."""

@final
class Match:
    """A span of bad text, from position `start` up to `end`. `min_len` of its tokens must lie outside `allow`."""

    @staticmethod
    def unwanted(start: int, end: int, min_len: int = 1) -> Match:
        """Text that is better rewritten, but can stay once the visits or the draws run out."""
    @staticmethod
    def forbidden(start: int, end: int, min_len: int = 1) -> Match:
        """Text that must not appear."""
    @staticmethod
    def retry(start: int, end: int) -> Match:
        """Text to write again, with nothing banned: the strategy will act differently from `last_rewind` on."""
    @staticmethod
    def unfixable(start: int, end: int) -> Match:
        """Text that no rewind would mend. It is let through, but a search avoids it."""

@final
class Model:
    def __new__(cls, name: str, precision: str, device: str) -> Model: ...

def main(arguments: Sequence[str]) -> int: ...
def generate(model: Model, request: str, reporter: Any, finished: list[tuple[int, str]]) -> None: ...
def chooses_token(strategies: str) -> bool: ...
def run(request: str, reporter: Any) -> tuple[_FilePath, str | None]: ...
def score(file: str | PathLike[str], request: str, reporter: Any) -> list[tuple[str, float]]: ...
def scan(file: str | PathLike[str], request: str, reporter: Any) -> str: ...
def add_strategy(name: str, schema: str, is_detector: bool, part: Any) -> None: ...
def add_score(name: str, schema: str, part: Any) -> None: ...
def add_metric(
    name: str, about: str, goal: str, whole_text: bool, is_new: bool, measure: Callable[..., float | None]
) -> None: ...
def check_chain(strategies: str) -> None: ...
def check_model(model: Model, tolerance: float) -> None: ...
