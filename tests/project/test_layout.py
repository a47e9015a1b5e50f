"""Names explain themselves, so none stands for two things."""

import ast
from collections import Counter
from pathlib import Path

SOURCES = sorted((Path(__file__).parents[2] / "mcpproxy").rglob("*.py"))
CLASSES = [
    node
    for path in SOURCES
    for node in ast.parse(path.read_text(encoding="utf-8")).body
    if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
]


def repeated(names):
    return [name for name, count in Counter(names).items() if count > 1]


def test_no_two_modules_or_public_classes_share_a_name():
    assert repeated(path.stem for path in SOURCES if not path.stem.startswith("__")) == []
    assert repeated(node.name for node in CLASSES) == []


def test_every_public_class_says_what_it_is():
    assert [node.name for node in CLASSES if not ast.get_docstring(node)] == []
