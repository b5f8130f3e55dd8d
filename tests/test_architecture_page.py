import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src/stopwise"


def test_the_page_names_every_package_and_no_file_that_is_gone():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    named = set(re.findall(r"`([\w/]+(?:\.py|/))`", page))
    assert [name for name in named if not (SOURCE / name).exists()] == []
    assert {f"{file.parent.name}/" for file in SOURCE.glob("*/__init__.py")} <= named
