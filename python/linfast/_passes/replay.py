"""The passes over the data that follow the first."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

from linfast import _core
from linfast._basis.expanded import Expanded
from linfast._data.chunk import Chunk, Column, width_of
from linfast._data.values import as_numbers
from linfast._design.base import Coding, Design, Piece, explain
from linfast._design.tally import without_unkeyed_rows
from linfast._passes.inputs import Inputs

_MOST_KEPT_BYTES = 1 << 26


class LaterSink(Protocol):
    def add(self, chunk: Chunk, piece: Piece, /) -> None:
        """May raise `_core.DataFault`."""


class _Encoder(NamedTuple):
    design: Design
    coding: Coding

    def encode(self, piece: Piece) -> Chunk:
        chunk = self.design.encode(piece, self.coding, with_targets=True, unseen="nan")
        chunk = without_unkeyed_rows(chunk, piece)
        if "offset" not in piece.keys:
            return chunk
        return chunk._replace(y=(*chunk.y, as_numbers(piece.keys["offset"], "offset", piece.start)))

    def feed(self, sink: LaterSink, pieces: Iterator[Piece]) -> None:
        for piece in pieces:
            self.add(sink, self.encode(piece), piece)

    def add(self, sink: LaterSink, chunk: Chunk, piece: Piece) -> None:
        try:
            sink.add(chunk, piece)
        except _core.DataFault as fault:
            offset = width_of(chunk.x) + 1 if "offset" in piece.keys else math.inf

            def describe(j: int) -> tuple[str, str]:
                return ("offset", "") if j == offset else self.design.describe(j - (j > offset))

            raise explain(fault, describe, piece.start, piece.origin) from None


class Replay:
    """The rows as a fitted model takes them. An offset follows y, as a second target.

    With `keep`, small data in memory or in files is encoded only once.
    """

    def __init__(self, inputs: Inputs, design: Design, coding: Coding, keep: bool = False) -> None:
        self._source, self._request = inputs.source, inputs.later_request(design)
        self._encoder = _Encoder(design, coding)
        reader = inputs.source.reader
        self._keeps = keep and (reader.rows is not None or reader.fresh_buffers)
        self._kept: list[tuple[Chunk, Piece]] | None = None

    def fold[Sink: LaterSink](self, start: Callable[[], Sink]) -> Sink:
        """One pass. See `Source.fold`."""
        if not self._keeps:
            return self._source.fold(self._request, start, self._encoder.feed)
        sink = start()
        for chunk, piece in self._keeping() if self._kept is None else self._kept:
            self._encoder.add(sink, chunk, piece)
        return sink

    def _keeping(self) -> Iterator[tuple[Chunk, Piece]]:
        kept: list[tuple[Chunk, Piece]] = []
        size = 0
        for piece in self._source.pieces(self._request):
            chunk = self._encoder.encode(piece)
            if self._keeps:
                size += _bytes_of(chunk)
                self._keeps = not kept or size <= _MOST_KEPT_BYTES  # one piece is held anyway
                kept = [*kept, (chunk, piece)] if self._keeps else []
            yield chunk, piece
        self._kept = kept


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
