"""Names a class's code and all the author's own that it uses, so that an edit redoes just the arms it touches."""

import dis
import hashlib
import inspect
import sys
import sysconfig
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_PLAIN = (type(None), bool, int, float, complex, str, type(...))
_LIBRARIES = (sysconfig.get_path("stdlib"), str(Path(__file__).parent))
#: What Python notes of a class or a module that does not change what it does.
_NOTES = {"_abc_impl", "_abc_registry"}


def fingerprint(value: object) -> str:
    return _Walk().digest(value)


def _is_own(module: str | None) -> bool:
    """Whether it is the author's, rather than a library's."""
    file = getattr(sys.modules.get(module or ""), "__file__", None)
    if file is None:
        return module not in sys.builtin_module_names
    return not file.startswith(_LIBRARIES) and not {"site-packages", "dist-packages"} & set(Path(file).parts)


def _globals_read(code: types.CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _globals_read(constant)


def _members(owner: object) -> dict[str, object]:
    def counts(name: str, value: object) -> bool:
        return name not in _NOTES and (not name.startswith("__") or inspect.isfunction(value))

    return {name: value for name, value in vars(owner).items() if counts(name, value)}


class _Walk:
    def __init__(self) -> None:
        #: Each with its value, which must live for as long as its id is a key.
        self._digests: dict[int, tuple[object, str]] = {}

    def digest(self, value: object) -> str:
        if type(value) in _PLAIN:
            return repr(value)
        if id(value) not in self._digests:
            self._digests[id(value)] = value, "a cycle"
            content = value if isinstance(value, bytes) else repr([*map(self.digest, self._parts(value))]).encode()
            self._digests[id(value)] = value, hashlib.sha256(content).hexdigest()
        return self._digests[id(value)][1]

    def _parts(self, value: Any) -> list[Any]:
        match value:
            case list() | tuple():
                return [*value]
            case dict():
                return [*value.items()]
            case set() | frozenset():
                return sorted(map(self.digest, value))
            case types.CodeType():
                return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
            case types.CellType():
                return [value.cell_contents] if value != types.CellType() else []
            case types.ModuleType():
                return [value.__name__, _members(value) if _is_own(value.__name__) else None]
            case types.FunctionType() if _is_own(value.__globals__.get("__name__")):
                used = [value.__globals__.get(name) for name in _globals_read(value.__code__)]
                return [value.__code__, value.__defaults__, value.__kwdefaults__, value.__closure__, used]
            case type() if _is_own(value.__module__):
                return [value.__name__, value.__bases__, _members(value)]
            case property():
                return [value.fget]
            case _ if hasattr(value, "__wrapped__"):
                return [value.__wrapped__]
            case type() | types.FunctionType():
                return [value.__module__, value.__qualname__]
            case _ if type(value).__module__.startswith("torch") and hasattr(value, "is_leaf"):
                # A tensor's pickle has its address.
                return [value.detach().float().cpu().numpy()]
        try:
            recipe = value.__reduce_ex__(4)
        except Exception:
            return [type(value)]
        return [type(value), *([*part] if isinstance(part, Iterator) else part for part in recipe)]
