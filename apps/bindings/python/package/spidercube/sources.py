"""Names the user's own code, so that a resume notices when it has been edited."""

import ast
import hashlib
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path

from spidercube.typed_code import TypedCode

INSTALLED = {"site-packages", "dist-packages"}


@dataclass(frozen=True)
class Build:
    """A word for each piece of code, and the program's arguments."""

    code: str
    arguments: list[str]


def own_build(functions: Iterable[tuple[str, object]]) -> Build:
    """That of the main script, or without one of some named functions, with the user's modules."""
    script = Path(getattr(sys.modules["__main__"], "__file__", ""))
    if not script.is_file():
        typed = TypedCode(functions)
        # Those of a notebook's kernel name its connection.
        return _build(typed.digests, sys.argv[1:] if sys.argv[0] in ("-", "-c") else [], typed.modules)
    return _build({"__main__": _digest([script])}, sys.argv[1:], {*sys.modules, *_imports(script)})


def build_of_functions(functions: Iterable[tuple[str, object]]) -> Build:
    """That of some named functions alone, so that the script's list of items may change."""
    typed = TypedCode(functions)
    return _build(typed.digests, sys.argv[1:] if "argv" in typed.attributes else [], typed.modules)


def _build(words: dict[str, str], arguments: list[str], wanted: set[str]) -> Build:
    seen = {"__main__", "spidercube", ""}
    while wanted := {name.partition(".")[0] for name in wanted} - seen:
        name = wanted.pop()
        seen.add(name)
        if files := _own_files(name):
            words[name] = _digest(files)
            wanted.update(imported for file in files for imported in _imports(file))
    code = " ".join(f"{name}:{digest}" for name, digest in sorted(words.items()))
    return Build(code, arguments)


def _digest(files: list[Path]) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


def _own_files(name: str) -> list[Path]:
    spec = None if name in sys.stdlib_module_names else PathFinder.find_spec(name)
    if spec is None:
        return []
    places = [Path(place) for place in spec.submodule_search_locations or [spec.origin or ""]]
    library = sysconfig.get_path("stdlib")
    own = [place for place in places if not (INSTALLED & set(place.parts) or place.is_relative_to(library))]
    return [file for place in own for file in ([place] if place.is_file() else sorted(place.rglob("*.py")))]


def _imports(file: Path) -> Iterator[str]:
    """Those inside functions count too, though they have not run yet."""
    try:
        nodes = ast.walk(ast.parse(file.read_bytes()))
    except (SyntaxError, ValueError):
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module
