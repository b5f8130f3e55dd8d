"""The entry to the ``stopwise`` command."""

import atexit
import gc
import os
import sys


def main() -> None:
    """Run the command, and exit with its status."""
    # Importing NumPy, SciPy and scikit-learn creates half a million objects that are never freed.
    # Stop the garbage collector from scanning them, then and at exit, which takes 0.3 seconds.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    # An idle OpenBLAS thread spins for 2^28 cycles by default, even at import. Allow it 2^20.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    try:
        from stopwise._app.cli import run

        sys.exit(run(sys.argv[1:]))
    except ModuleNotFoundError as error:
        sys.exit(f"Error: the command needs {error.name}. Install stopwise with its [cli] extra.")


if __name__ == "__main__":
    main()
