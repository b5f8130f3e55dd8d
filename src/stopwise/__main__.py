"""The entry to the ``stopwise`` command, which works well enough without its extra to name it."""

import sys


def main() -> None:
    """Run the command, and exit with its status."""
    try:
        from stopwise._app.cli import run

        sys.exit(run(sys.argv[1:]))
    except ModuleNotFoundError as error:
        sys.exit(f"Error: the command needs {error.name}. Install stopwise with its [cli] extra.")


if __name__ == "__main__":
    main()
