"""`transformers:NAME`, and models that are already in memory."""

from .._errors import Mistake

try:
    from .loading import lent, load, outline
    from .provenance import provenance
except ModuleNotFoundError as error:
    raise Mistake(f"{error}; run pip install torch transformers accelerate peft") from None

__all__ = ["lent", "load", "outline", "provenance"]
