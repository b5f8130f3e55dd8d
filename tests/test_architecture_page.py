import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src/stopwise"
LAYERS = "_estimators", "_solve", "_data", "_features", "_operators", "_engines", "stopping"
LAYERS += ("_ensemble",)


def test_the_page_names_each_file_of_a_fit_once_and_no_file_that_is_gone():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    named = Counter(re.findall(r"`([\w/]+\.py)`", page))
    assert [name for name, count in named.items() if count > 1] == []
    assert [name for name in named if not (SOURCE / name).exists()] == []
    files = [file for layer in LAYERS for file in (SOURCE / layer).rglob("*.py")]
    names = {file.relative_to(SOURCE).as_posix() for file in files if file.stem != "__init__"}
    assert names <= set(named)
