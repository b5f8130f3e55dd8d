"""The entry to the ``stopwise`` command."""

import atexit
import gc
import sys


def main() -> None:
    """Run the command, and exit with its status."""
    # Importing NumPy, SciPy and scikit-learn creates half a million objects that are never freed.
    # Stop the garbage collector from scanning them, then and at exit, which takes 0.3 seconds.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        from stopwise._app.cli import run

        sys.exit(run(sys.argv[1:]))
    except ModuleNotFoundError as error:
        sys.exit(f"Error: the command needs {error.name}. Install stopwise with its [cli] extra.")


if __name__ == "__main__":
    main()
