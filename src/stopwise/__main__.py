"""The entry to the ``stopwise`` command."""

import atexit
import gc
import sys


def main() -> None:
    """Run the command, and exit with its status."""
    # Importing the numeric stack makes half a million objects, all of which live to the end.
    # Searching them for garbage, then and at exit, takes a third of a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        from stopwise._app.cli import run

        sys.exit(run(sys.argv[1:]))
    except ModuleNotFoundError as error:
        sys.exit(f"Error: the command needs {error.name}. Install stopwise with its [cli] extra.")


if __name__ == "__main__":
    main()
