"""The ``stopwise`` command."""
