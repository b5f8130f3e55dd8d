"""The command is a client of the public interface, so whatever it can do, Python can."""

import ast
from pathlib import Path

import pytest

import stopwise

FILES = sorted((Path(stopwise.__file__).parent / "_app").rglob("*.py"))
# Its own modules, the file readers, and utilities that know nothing of models.
PRIVATE = "_app", "_memory", "_progress", "_text", "_writing"


def imported(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_the_command_uses_only_public_names(path):
    tree = ast.parse(path.read_text(encoding="utf-8"))
    for name in imported(tree):
        package, *parts = name.split(".")
        assert package != "sklearn"
        if package == "stopwise" and parts and parts[0] not in PRIVATE:
            assert parts[0] in (*stopwise.__all__, "_files"), name
            assert len(parts) <= 2, name
            assert not any(part.startswith("_") for part in parts[1:]), name
    attributes = (node for node in ast.walk(tree) if isinstance(node, ast.Attribute))
    private = [node for node in attributes if node.attr[0] == "_" and node.attr[-2:] != "__"]
    assert [ast.unparse(node) for node in private if ast.unparse(node.value) != "self"] == []
