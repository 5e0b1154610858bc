"""A researcher's own method or probe, imported from MODULE:CLASS or FILE.py:CLASS."""

from __future__ import annotations

import ast
import importlib
import importlib.util
import runpy
import site
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from llm_triage.core.cache import key_of
from llm_triage.core.settings import suggestion
from llm_triage.errors import InputError, first_line

T = TypeVar("T")
SOURCE_HASHES: dict[type, str] = {}
"""For each imported class, a hash of its module and of the modules beside it that it imports."""


def import_class(spec: str, folder: Path, base: type[T]) -> type[T]:
    """A file's path starts at `folder`. A module is looked for there, then in the working one."""
    where, _, name = spec.rpartition(":")
    try:
        if where.endswith(".py"):
            file = (folder / Path(where).expanduser()).resolve()
            with _searching(file.parent):
                digest, names = _refresh("<file>", file), runpy.run_path(str(file))
        else:
            with _searching(Path.cwd()), _searching(folder.resolve()):
                if not (found := importlib.util.find_spec(where)) or not found.origin:
                    raise ModuleNotFoundError(f"No module named {where!r}")
                digest = _refresh(where, Path(found.origin))
                names = vars(importlib.import_module(where))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f"{f.filename}:{f.lineno}" for f in frames if f.name == "<module>"]
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise InputError(
            f"cannot be imported ({cause}). Check its name and code", spec, *lines[:1]
        ) from error
    classes = {
        key: value
        for key, value in names.items()
        if isinstance(value, type) and issubclass(value, base) and value is not base
    }
    if name not in classes:
        hint = suggestion(name, list(classes)) if classes else "The module defines none"
        raise InputError(f"is no subclass of llm_triage.{base.__name__}. {hint}", spec)
    SOURCE_HASHES[classes[name]] = digest
    return classes[name]


def _refresh(name: str, file: Path) -> str:
    """Hash a module's sources, and forget earlier imports of them: what runs is what was hashed."""
    sources: dict[str, str] = {}
    _read_sources(name, file, file.parents[name.count(".") + (file.stem == "__init__")], sources)
    for stale in sources:
        if stale.partition(".")[0] not in {"llm_triage", *sys.stdlib_module_names}:
            sys.modules.pop(stale, None)
    return key_of(sources)


def _read_sources(name: str, file: Path, root: Path, sources: dict[str, str]) -> None:
    """Add the module's code, without comments, and that of what it imports from under `root`."""
    tree = ast.parse(file.read_bytes(), file)
    sources[name] = ast.unparse(tree)
    package = name if file.stem == "__init__" else name.rpartition(".")[0]
    imports = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            home = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            imports += [home, *(f"{home}.{alias.name}" for alias in node.names)]
    installed = str(root) in (*site.getsitepackages(), site.getusersitepackages())
    for other in imports:
        top, path = other.partition(".")[0], root.joinpath(*other.split("."))
        if top == "llm_triage" or (installed and top != name.partition(".")[0]):
            continue  # a library
        for source in (path / "__init__.py", path.with_suffix(".py")):
            if other not in sources and source.is_file():
                _read_sources(other, source, root, sources)


@contextmanager
def _searching(folder: Path) -> Iterator[None]:
    """Import from `folder` first. It stays last on the path, for imports inside functions."""
    before = sys.dont_write_bytecode
    sys.dont_write_bytecode = True  # bytecode would hide an edit made within the same second
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.dont_write_bytecode = before
        sys.path.remove(str(folder))
        if str(folder) not in sys.path:
            sys.path.append(str(folder))
