"""Names a class's code and all the author's own that it uses, so that an edit redoes just the arms it touches."""

import copyreg
import dis
import hashlib
import importlib.util
import inspect
import sys
import sysconfig
import types
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

_PLAIN = (type(None), bool, int, float, complex, str, type(...))
_LIBRARIES = (sysconfig.get_path("stdlib"), str(Path(__file__).parent))
#: What Python notes of a class or a module that does not change what it does.
_BOOKKEEPING = {"_abc_impl", "_abc_registry"}


def fingerprint(value: object, package: str = "", known: Iterable[object] = ()) -> str:
    """`package` counts as the author's even if it is installed. Each of `known` counts only by its place there."""
    return _Walk(package, known).digest(value)


def _is_library(file: str) -> bool:
    return file.startswith(_LIBRARIES) or bool({"site-packages", "dist-packages"} & set(Path(file).parts))


def _operands(code: types.CodeType, *opnames: str) -> list[str]:
    return [instruction.argval for instruction in dis.get_instructions(code) if instruction.opname in opnames]


def _imported_files(code: types.CodeType) -> list[bytes]:
    """The author's modules that a function imports as it runs, which may not have been loaded yet."""
    names = [name.partition(".")[0] for name in _operands(code, "IMPORT_NAME")]
    specs = [importlib.util.find_spec(name) for name in names if name and name != "__main__"]
    own = [spec for spec in specs if spec and spec.has_location and not _is_library(spec.origin or "")]
    files = []
    for spec in own:
        files.append(Path(spec.origin or ""))
        for folder in spec.submodule_search_locations or []:
            files.extend(Path(folder).rglob("*.py"))
    return [file.read_bytes() for file in sorted(files)]


def _globals_read(code: types.CodeType) -> Iterator[str]:
    yield from _operands(code, "LOAD_GLOBAL", "LOAD_NAME")
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _globals_read(constant)


def _members(owner: object) -> dict[str, object]:
    def counts(name: str, value: object) -> bool:
        return name not in _BOOKKEEPING and (not name.startswith("__") or inspect.isfunction(value))

    return {name: value for name, value in vars(owner).items() if counts(name, value)}


class _Walk:
    def __init__(self, package: str, known: Iterable[object]) -> None:
        self._package = package
        #: Each with its value, which must live for as long as its id is a key.
        self._digests: dict[int, tuple[object, str]] = {id(one): (one, f"#{n}") for n, one in enumerate(known)}

    def _is_own(self, module: str | None) -> bool:
        """Whether it is the author's, rather than a library's."""
        file = getattr(sys.modules.get(module or ""), "__file__", None)
        if file is None:
            return module not in sys.builtin_module_names
        return (module or "").partition(".")[0] == self._package or not _is_library(file)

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
                return [value.co_code, value.co_consts, value.co_names, value.co_varnames, _imported_files(value)]
            case types.CellType():
                return [value.cell_contents] if value != types.CellType() else []
            case types.ModuleType():
                return [value.__name__, _members(value) if self._is_own(value.__name__) else None]
            case types.FunctionType() if self._is_own(value.__globals__.get("__name__")):
                used = [value.__globals__.get(name) for name in _globals_read(value.__code__)]
                return [value.__code__, value.__defaults__, value.__kwdefaults__, value.__closure__, used]
            case type() if self._is_own(value.__module__):
                return [value.__name__, value.__bases__, _members(value)]
            case types.MethodType():
                return [value.__func__, value.__self__]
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
            reduce = copyreg.dispatch_table.get(type(value))
            reduced = reduce(value) if reduce else value.__reduce_ex__(4)
        except Exception:
            return [type(value)]
        return [type(value), *([*part] if isinstance(part, Iterator) else part for part in reduced)]
