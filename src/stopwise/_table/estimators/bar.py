"""The progress bar of a table estimator's fit."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from tqdm.auto import tqdm

from stopwise._table.progress import Progress

_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


@contextmanager
def with_bar(progress: Progress, *, is_shown: bool) -> Iterator[Progress]:
    """Yield a copy of `progress` that advances a bar."""
    with tqdm(total=1, bar_format=_FORMAT, desc="Encoding", disable=not is_shown) as bar:

        def advance(name: str, share: float) -> None:
            bar.set_description_str(f"Fitting the {name} model", refresh=False)
            bar.update(min(share, 1 - bar.n))

        yield replace(progress, listener=advance)
