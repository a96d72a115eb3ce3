"""A progress bar for long passes."""

import importlib.util
import sys
import time
from collections.abc import Iterator

from linfast._design.base import Piece
from linfast._errors import require

_QUIET_SECONDS = 2.0


def with_progress(
    pieces: Iterator[Piece], rows: int | None, progress: bool | None
) -> Iterator[Piece]:
    """By default a bar appears after a while, if someone is watching and tqdm is there."""
    done = 0
    if progress is None:
        deadline = time.monotonic() + _QUIET_SECONDS
        for piece in pieces:
            yield piece
            done += piece.rows
            if time.monotonic() > deadline:
                break
        else:
            return
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        progress = watched and importlib.util.find_spec("tqdm") is not None
    if not progress:
        yield from pieces
        return
    tqdm = require("tqdm.auto", "frames", "progress=True").tqdm
    with tqdm(total=rows, initial=done, unit=" rows", unit_scale=True, leave=False) as bar:
        for piece in pieces:
            yield piece
            bar.update(piece.rows)
