"""Names the user's own code, so that a resume notices when it has been edited."""

import ast
import hashlib
import sys
import sysconfig
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path

INSTALLED = {"site-packages", "dist-packages"}


def own_build() -> str | None:
    """A word for the main script, and for each module or package of the user's that it may import."""
    script = Path(getattr(sys.modules["__main__"], "__file__", ""))
    if not script.is_file():
        return None
    sources = {"__main__": [script]}
    seen = {"__main__", "spidercube"}
    wanted = {name.partition(".")[0] for name in list(sys.modules)} | set(_imports(script))
    while wanted := wanted - seen:
        name = wanted.pop()
        seen.add(name)
        if files := _own_files(name):
            sources[name] = files
            wanted.update(imported for file in files for imported in _imports(file))
    return " ".join(f"{name}:{_digest(files)}" for name, files in sorted(sources.items()))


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
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
