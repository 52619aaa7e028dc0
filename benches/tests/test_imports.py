"""The imports of the project's Python packages run one way. `tests/imports` checks the same for Rust."""

import ast
import graphlib
import importlib.util
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import pytest

from xsched_bench.machine import ROOT


def imports(package: Path) -> Iterator[tuple[str, str]]:
    """Each module of the package with each that it imports. A folder's own is called `folder.__init__`."""
    files = {".".join(f.relative_to(package.parent).with_suffix("").parts): f for f in package.rglob("*.py")}
    for module, file in files.items():
        for node in ast.walk(ast.parse(file.read_text())):
            if not isinstance(node, ast.Import | ast.ImportFrom):
                continue
            for name in (alias.name for alias in node.names):
                choices = [name]
                if isinstance(node, ast.ImportFrom):
                    relative = "." * node.level + (node.module or "")
                    source = importlib.util.resolve_name(relative, module.rpartition(".")[0])
                    choices = [f"{source}.{name}", source]
                known = (each for c in choices for each in (c, f"{c}.__init__") if each in files)
                if imported := next(known, None):
                    yield module, imported


def check(package: Path) -> None:
    """Raises `CycleError` for a circle among the entries of any folder, where a sub-folder is one entry."""
    arrows = defaultdict(set)
    for module, imported in imports(package):
        ours, its = module.split("."), imported.split(".")
        depth = next(n for n in range(1, len(ours) + 1) if ours[:n] != its[:n])
        arrows[".".join(ours[:depth])].add(".".join(its[:depth]))
    assert arrows
    graphlib.TopologicalSorter(arrows).prepare()


@pytest.mark.parametrize("package", ["python/xsched", "benches/xsched_bench"])
def test_a_package_has_no_circle(package: str) -> None:
    check(ROOT / package)


@pytest.mark.parametrize(
    "files",
    [
        {"a": "from .b import x", "b": "def f(): import p.a"},
        {"__init__": "from . import a", "a": "from p import x"},
        {"a": "from .q.one import x", "q/one": "", "q/two": "from .. import a"},
    ],
)
def test_a_circle_is_found(files: dict[str, str], tmp_path: Path) -> None:
    (tmp_path / "p/q").mkdir(parents=True)
    for name, text in files.items():
        (tmp_path / f"p/{name}.py").write_text(text)
    with pytest.raises(graphlib.CycleError):
        check(tmp_path / "p")
