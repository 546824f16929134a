"""The source stays easy to find one's way in. `.importlinter` holds its layers."""

import ast
from collections import Counter, defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[2]
MODULES = [
    path.relative_to(ROOT)
    for root in ("shared", "worker", "coordinator")
    for path in (ROOT / root).rglob("*.py")
]
MAX_LOOSE_MODULES = 12


def test_no_package_has_many_loose_modules():
    counts = Counter(str(path.parent) for path in MODULES if not path.name.startswith("__"))
    [(fullest, count)] = counts.most_common(1)
    assert count <= MAX_LOOSE_MODULES, fullest


def test_no_two_classes_share_a_name():
    places = defaultdict(list)
    for path in MODULES:
        for node in ast.walk(ast.parse((ROOT / path).read_bytes())):
            if isinstance(node, ast.ClassDef):
                places[node.name.lstrip("_")].append(str(path))
    assert "Emulator" in places
    assert {name: paths for name, paths in places.items() if len(paths) > 1} == {}
