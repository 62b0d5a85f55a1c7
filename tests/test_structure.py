"""Imports run one way, and nothing can load code from a file."""

import ast
import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCES = {
    path: path.read_text("utf-8") for part in ("zoo", "layers", "weights") for path in (ROOT / part).rglob("*.py")
}


def part_of(path):
    first, second, *_ = path.relative_to(ROOT).with_suffix("").parts
    return f"zoo.{second}" if first == "zoo" else f"zoo_{first}"


def test_no_two_parts_of_the_package_import_each_other():
    imports = {}
    for path, text in SOURCES.items():
        names = [
            node.module for node in ast.walk(ast.parse(text)) if isinstance(node, ast.ImportFrom) and not node.level
        ]
        parts = {".".join(name.split(".")[:2]) if name.startswith("zoo.") else name.split(".")[0] for name in names}
        imports.setdefault(part_of(path), set()).update(parts - {part_of(path)})
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("zoo_layers") < order.index("zoo.models") < order.index("zoo.cli")
    assert not [name for name in imports["zoo_layers"] if name.startswith("zoo")]


def test_nothing_unpickles_or_loads_unsafely():
    unsafe = re.compile(r"import pickle|allow_pickle=True|safe_mode=False|enable_unsafe|keras\.src|shell=True")
    assert [path.name for path, text in SOURCES.items() if unsafe.search(text)] == []
