"""Loads a Python file of strategies, scores and metrics."""

import hashlib
import importlib.util
import linecache
import os
import sys
import types
from pathlib import Path

from ._errors import Mistake

#: The modules that plugins have imported from their own folders.
_helpers: set[str] = set()


def load(file: str | os.PathLike[str]) -> None:
    """Runs the file as it now stands. It can import the modules beside it, which are read again too."""
    path = Path(file).absolute()
    try:
        source = importlib.util.decode_source(path.read_bytes())
    except (OSError, SyntaxError, UnicodeError) as error:
        raise Mistake(f"cannot read {os.fspath(file)}: {error}") from None
    module = types.ModuleType(f"unloop_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:8]}")
    module.__file__ = str(path)
    while _helpers:
        sys.modules.pop(_helpers.pop(), None)
    importlib.invalidate_caches()
    linecache.checkcache()

    sys.modules[module.__name__] = module
    before, wrote_bytecode = set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(path.parent))
    # Cached bytecode would hide an edit that is made within a second and keeps the file's size.
    sys.dont_write_bytecode = True
    try:
        exec(compile(source, path, "exec"), vars(module))
    finally:
        sys.dont_write_bytecode = wrote_bytecode
        sys.path.remove(str(path.parent))
        _helpers.update(name for name in set(sys.modules) - before if _is_in(path.parent, name))


def _is_in(folder: Path, module: str) -> bool:
    file = getattr(sys.modules[module], "__file__", None)
    top = folder / module.partition(".")[0]
    return isinstance(file, str) and (Path(file) == top.with_suffix(".py") or Path(file).is_relative_to(top))
