"""Generated texts, and how a notebook shows them."""

import dataclasses
import html
import json
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    import pandas

_MOST_SHOWN = 20


@dataclasses.dataclass(frozen=True)
class Rewind:
    """Text that was taken back."""

    by: str
    """The strategy that asked, or `dead_end`."""
    start: int
    """The position that the text went back to, counted in tokens from the start of the prompt."""
    end: int
    """The position that it had reached."""
    discarded: str


@dataclasses.dataclass(frozen=True)
class Text:
    """One generation. In a notebook, its discards show struck out."""

    prompt: str
    seed: int
    text: str
    """The output alone, without the prompt or a stop string."""
    tokens: list[int] = dataclasses.field(repr=False)
    finish: str
    """Why it ended: eos, length, stop, context, dead_end, budget, cut or error."""
    rewinds: list[Rewind] = dataclasses.field(repr=False)
    drawn: int
    """Every draw, discarded ones too."""
    rows: int
    """The rows of logits that it asked the models for."""
    let_through: int
    """Kept tokens that completed a match which could not be rewound."""
    error: str | None
    record: dict[str, Any] = dataclasses.field(repr=False, compare=False)
    """All that a line of a run's `generations.jsonl` says of its text."""
    _pieces: list[tuple[str, str | None]] = dataclasses.field(repr=False, compare=False)

    @classmethod
    def _from_json(cls, line: str) -> Self:
        record = json.loads(line)
        names = ["prompt", "seed", "text", "tokens", "finish", "drawn", "rows", "let_through"]
        return cls(
            **{name: record[name] for name in names},
            rewinds=[Rewind(one["by"], one["to"], one["from"], one["discarded"]) for one in record["rewinds"]],
            error=record.get("error"),
            _pieces=record.pop("pieces"),
            record=record,
        )

    def __str__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        parts = [f'<span style="opacity: 0.6">{html.escape(self.prompt)}</span>']
        if "messages" in self.record:
            parts.append("\n\n")
        for text, by in self._pieces:
            if by is None:
                parts.append(html.escape(text))
            else:
                parts.append(f'<del style="color: #c0392b" title="{html.escape(by)}">{html.escape(text)}</del>')
        if self.error:
            parts.append(f"<pre>{html.escape(self.error)}</pre>")
        # The classes keep a notebook from reading dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore" style="white-space: pre-wrap">{"".join(parts)}</div>'


class Texts(list[Text]):
    """A text for each prompt and seed, in that order."""

    @property
    def frame(self) -> "pandas.DataFrame":
        """A row for each text."""
        import pandas

        names = [field.name for field in dataclasses.fields(Text) if field.compare]
        return pandas.DataFrame([[getattr(text, name) for name in names] for text in self], columns=names)

    def _repr_html_(self) -> str:
        more = [f"{len(self) - _MOST_SHOWN} more"] if len(self) > _MOST_SHOWN else []
        return "<hr>".join([text._repr_html_() for text in self[:_MOST_SHOWN]] + more)
