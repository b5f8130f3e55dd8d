"""The command as a process of its own."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
COMMAND = sys.executable, "-m", "stopwise"


@pytest.mark.parametrize("arguments", [["--help"], ["fit", "--help"], ["--version"], []])
def test_help_does_not_import_the_numeric_stack(arguments):
    timed = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments]
    result = subprocess.run(timed, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "scipy", "sklearn", "pandas", "matplotlib"}
    assert "stopwise" in result.stdout


def test_a_missing_extra_is_named():
    program = "import sys; sys.modules['typer'] = None; from stopwise.__main__ import main; main()"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 1
    assert (
        result.stderr == "Error: the command needs typer. Install stopwise with its [cli] extra.\n"
    )


def test_a_terminal_shows_progress_even_in_ascii(homes, tmp_path):
    pty = pytest.importorskip("pty")
    homes.to_csv(tmp_path / "homes.csv", index=False)
    ours, theirs = pty.openpty()
    pytest.importorskip("termios").tcsetwinsize(theirs, (24, 80))
    settings = os.environ | {"TERM": "xterm", "PYTHONIOENCODING": "ascii"}
    arguments = [*COMMAND, "fit", "homes.csv", "--target", "City", "--out", "model"]
    with subprocess.Popen(
        arguments, cwd=tmp_path, env=settings, stdout=theirs, stderr=theirs
    ) as run:
        shown = b""
        while b"Saved" not in shown and b"Error" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours), os.close(theirs)
    assert run.returncode == 0
    assert all(text in shown for text in (b"Reading", b"Fitting 90 rows", rb"Z\xfcrich"))


def test_the_wheel_runs_outside_the_checkout(homes, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site := tmp_path / "site")
    assert "stopwise.__main__:main" in next(site.glob("*/entry_points.txt")).read_text()
    homes.to_csv(tmp_path / "homes.csv", index=False)
    arguments = "fit", tmp_path / "homes.csv", "--target", "Price", "--out", "m", "--report", "page"
    # With -m, the working folder comes before the checkout on the path.
    subprocess.run([*COMMAND, *arguments], cwd=site, check=True, capture_output=True)
    assert "Which columns matter" in (site / "page").read_text(encoding="utf-8")
