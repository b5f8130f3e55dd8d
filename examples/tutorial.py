"""Run the code of docs/tutorial.md, and keep its pictures: python examples/tutorial.py FOLDER."""

import contextlib
import doctest
import shutil
import sys
import tempfile
from pathlib import Path

PAGE = Path(__file__).resolve().parents[1] / "docs" / "tutorial.md"


def run_page(folder):
    """Run the page's Python code in a folder, and check that it prints what the page shows."""
    with contextlib.chdir(folder):
        results = doctest.testfile(
            str(PAGE), module_relative=False, verbose=False, encoding="utf-8"
        )
    if results.failed:
        raise RuntimeError(f"{results.failed} results differ from those in {PAGE.name}.")


def main(output="."):
    """Copy the pictures that the page draws to the folder `output`."""
    with tempfile.TemporaryDirectory() as folder:
        run_page(folder)
        for picture in sorted(Path(folder).glob("*.png")):
            print(f"Saved {shutil.copy(picture, output)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
