"""The passes over the data that follow the first."""

from collections.abc import Callable, Iterator
from typing import Any

from linfast import _core
from linfast._basis.expanded import Expanded
from linfast._data.chunk import Chunk, Column, width_of
from linfast._data.values import as_numbers
from linfast._design.base import Coding, Design, Piece, explain
from linfast._design.tally import without_unkeyed_rows
from linfast._models.inputs import Inputs

_MOST_KEPT_BYTES = 1 << 26


class Replay:
    """The rows as a fitted model takes them. An offset follows y, as a second target.

    With `keep`, small data of a known length is encoded only once.
    """

    def __init__(self, inputs: Inputs, design: Design, coding: Coding, keep: bool = False) -> None:
        self._inputs, self._design, self._coding = inputs, design, coding
        self._keeps = keep and inputs.source.reader.rows is not None
        self._kept: list[tuple[Chunk, Piece]] | None = None

    def __iter__(self) -> Iterator[tuple[Chunk, Piece]]:
        if self._kept is not None:
            yield from self._kept
            return
        kept: list[tuple[Chunk, Piece]] = []
        size = 0
        for piece in self._inputs.again(self._design):
            chunk = self._encode(piece)
            if self._keeps:
                size += _bytes_of(chunk)
                self._keeps = not kept or size <= _MOST_KEPT_BYTES  # one piece is held anyway
                kept = [*kept, (chunk, piece)] if self._keeps else []
            yield chunk, piece
        if self._keeps:
            self._kept = kept

    def _encode(self, piece: Piece) -> Chunk:
        chunk = self._design.encode(piece, self._coding, with_targets=True, unseen="nan")
        chunk = without_unkeyed_rows(chunk, piece)
        if "offset" not in piece.keys:
            return chunk
        return chunk._replace(y=(*chunk.y, as_numbers(piece.keys["offset"], "offset", piece.start)))

    def explain(self, fault: _core.DataFault, chunk: Chunk, piece: Piece) -> ValueError:
        describe: Callable[[int], tuple[str, str]] = self._design.describe
        if "offset" in piece.keys:
            place = width_of(chunk.x) + 1

            def describe(j: int) -> tuple[str, str]:
                return ("offset", "") if j == place else self._design.describe(j - (j > place))

        return explain(fault, describe, piece.start, piece.origin)


def _bytes_of(chunk: Chunk) -> int:
    def size(part: Any) -> int:
        if isinstance(part, Expanded):
            return sum(map(size, part.inputs))
        return int(getattr(part.values if isinstance(part, Column) else part, "nbytes", 0))

    parts = [*chunk.x, *chunk.y, *(part for t in chunk.terms for part in (t.codes, t.values))]
    return sum(map(size, parts))


def require_same_rows(first: int, later: int, purpose: str) -> None:
    if later != first:
        raise ValueError(
            f"The data gave {first:,} rows when it was first read, and {later:,} the second time."
            f" {purpose} the same rows twice."
        )
