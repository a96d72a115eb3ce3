"""The arguments that every model shares, and the first pass over the data."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from linfast import _core
from linfast._basis.base import Basis
from linfast._basis.functions import as_basis
from linfast._data.chunk import Chunk, Column
from linfast._data.sparse import accumulate
from linfast._data.tables import Table
from linfast._design.base import Coding, Design, Outcome, Piece, explain
from linfast._design.numeric import NumericDesign
from linfast._design.tally import Tally, first_chunk, without_unkeyed_rows
from linfast._errors import check_choice, listed
from linfast._formula.formula import Formula, parse
from linfast._passes.knots import settle_basis, settle_formula
from linfast._sources.opening import open_formula_data, open_pair
from linfast._sources.readers import Request
from linfast._sources.source import Mergeable, Source, request_for


class FirstSink(Mergeable, Protocol):
    """Takes the rows of the first pass, during which the design may still change."""

    @property
    def design(self) -> Design | None: ...

    def has_rows(self) -> bool: ...

    def add(self, design: Design, chunk: Chunk, piece: Piece, /) -> None: ...


class _Learner(NamedTuple):
    formula: Formula | None
    basis: Basis | None
    drop_missing: bool

    def learn(
        self, pieces: Iterator[Piece], has_rows: Callable[[], bool], design: Design | None
    ) -> Iterator[tuple[Design, Chunk, Piece]]:
        for piece in pieces:
            if design is None or not (has_rows() or isinstance(piece.x, Column)):
                design, chunk = first_chunk(piece, self.formula, self.drop_missing, self.basis)
            else:
                design, chunk = design.learn(piece, self.drop_missing)
            yield design, without_unkeyed_rows(chunk, piece), piece

    def feed(self, sink: FirstSink, pieces: Iterator[Piece]) -> None:
        for learned in self.learn(pieces, sink.has_rows, sink.design):
            sink.add(*learned)


class _Tallying:
    def __init__(self, threads: int, tally: Tally | None = None) -> None:
        self._threads, self._tally = threads, tally

    @property
    def design(self) -> Design | None:
        return self._tally.design if self._tally else None

    def has_rows(self) -> bool:
        return bool(self._tally and self._tally.sums.rows)

    def add(self, design: Design, chunk: Chunk, piece: Piece) -> None:
        tally = self._tally
        sums, skipped = None, tally.dropped if tally else 0
        if tally and tally.sums.rows:
            sums = tally.sums if design is tally.design else design.adopt(tally.sums, tally.design)
            skipped = tally.skipped
        try:
            self._tally = Tally(design, accumulate(sums, chunk, self._threads), skipped)
        except _core.DataFault as fault:
            raise explain(fault, design.describe, piece.start, piece.origin) from None

    def sums(self) -> Tally | None:
        return self._tally

    def absorb(self, sums: Tally | None) -> None:
        self._tally = self._tally.merged(sums) if self._tally and sums else self._tally or sums


class Inputs:
    """X and y, chunks, or a formula and its data. `keys` are more arguments with a value a row."""

    def __init__(
        self,
        x: Any,
        y: Any,
        weights: Any,
        missing: str | None,
        threads: int,
        progress: bool | None,
        keys: Mapping[str, Any] | None = None,
        basis: Any = None,
    ) -> None:
        self._text = x if isinstance(x, str) else None
        self._basis = None if basis is None else as_basis(basis)
        if self._basis and self._text is not None:
            raise TypeError(
                "basis cannot be given with a formula. Write poly(x, 3) or bs(x, df=8)."
            )
        if missing is not None:
            check_choice("missing", missing, ("raise", "drop"))
        self.drop_missing = missing == "drop" or (missing is None and self._text is not None)
        self.threads = threads
        per_row = {"weights": weights, **(keys or {})}
        self.source: Source = (
            open_pair(x, y, per_row, progress)
            if self._text is None
            else open_formula_data(y, per_row, progress)
        )

    @cached_property
    def formula(self) -> Formula | None:
        """With its knots, if any, still to be placed."""
        if self._text is None:
            return None
        return parse(self._text, self.source.reader.names(), self.source.named.values())

    def _learner(self) -> _Learner:
        formula = self.formula and settle_formula(self.formula, self.source, self.threads)
        basis = self._basis and settle_basis(self._basis, self.source, self.threads)
        return _Learner(formula, basis, self.drop_missing)

    def learn(self, has_rows: Callable[[], bool]) -> Iterator[tuple[Design, Chunk, Piece]]:
        """The first pass, in order: each piece, encoded, with the design of the rows so far.

        Columns that are all missing do not show their type, so until `has_rows()` the design begins
        afresh with each table.
        """
        learner = self._learner()
        request = self._request(learner.formula, learner.basis, False)
        return learner.learn(self.source.pieces(request), has_rows, None)

    def fold[Sink: FirstSink](
        self, start: Callable[[], Sink], sink: Sink | None = None, numbered: bool = False
    ) -> Sink:
        """The first pass, wherever the rows are. A sparse X comes as it is. See `Source.fold`."""
        learner = self._learner()
        request = self._request(learner.formula, learner.basis, True)._replace(numbered=numbered)
        return self.source.fold(request, start, learner.feed, sink)

    def again(self, design: Design) -> Iterator[Piece]:
        return self.source.pieces(self.later_request(design))

    def later_request(self, design: Design, sparse: bool = False) -> Request:
        return self._request(design.formula if self._text else None, design.basis, sparse)

    def _request(self, formula: Formula | None, basis: Basis | None, sparse: bool) -> Request:
        request = request_for(formula, with_targets=True, threads=self.threads)
        computes = request.computes or bool(basis and basis._computes)
        return request._replace(computes=computes, sparse=sparse and not basis)

    def tally(self, so_far: Tally | None = None) -> Tally | None:
        """The moments of these rows and those so far. None if there was no chunk at all."""
        if so_far:
            self._check_continues(so_far.design)
        return self.fold(partial(_Tallying, self.threads), _Tallying(self.threads, so_far)).sums()

    def empty_columns(self) -> str:
        """A sentence that names the columns of a table whose first rows hold no value, if any."""
        if self.source.is_partitioned or not self.source.reader.replayable:
            return ""
        request = self._request(self.formula, None, True)
        table = next((piece.x for piece in self.source.pieces(request) if piece.rows), None)
        if not isinstance(table, Table):
            return ""
        missing = {name: table.column(name).missing() for name in request.columns or table.names}
        empty = [name for name, flags in missing.items() if flags is not None and flags.all()]
        return f" The first {table.rows:,} have no value in {listed(empty)}." if empty else ""

    def _check_continues(self, design: Design) -> None:
        earlier = design.formula if design.formula and design.formula.targets else None
        if (self.formula and self.formula.signature) != (earlier and earlier.signature):
            way = "another formula" if earlier else "X and y"
            raise ValueError(
                f"These Moments were begun with {way}, and must go on in the same way."
            )
        if self.formula and self.formula.needs_knots:
            raise ValueError(
                "Rows cannot be added to Moments whose knots came from the earlier rows. Give"
                " bs() its knots, lower_bound and upper_bound."
            )


_ONE_TARGET = Outcome(1, None, True)
_MISSING = (None, "raise", "drop")


def tally_of_arrays(
    x: Any, y: Any, weights: Any, missing: str | None, threads: int, so_far: Tally | None = None
) -> Tally | None:
    """A shortcut for plain arrays of numbers, where `Inputs` would cost more than a small fit.

    None if they are anything else, or at fault. `Inputs` then reads them, or says what is wrong.
    """
    if not (type(x) is type(y) is np.ndarray and y.ndim == 1 and x.size < 1 << 29):
        return None
    if x.dtype.kind not in "fiub" or y.dtype.kind not in "fiub" or missing not in _MISSING:
        return None
    if weights is not None and not (
        type(weights) is np.ndarray and weights.shape == y.shape and weights.dtype.kind == "f"
    ):
        return None
    if so_far and type(so_far.design) is not NumericDesign:
        return None
    try:
        chunk = Chunk(len(y), (x,), (y,), weights, missing == "drop")
        sums = _core.accumulate(so_far and so_far.sums, chunk, threads)
    except _core.DataFault, ValueError:
        return None
    if so_far:
        return Tally(so_far.design, sums, so_far.skipped)
    return Tally(NumericDesign(x.shape[1] if x.ndim == 2 else 1, _ONE_TARGET), sums)


def model_columns(
    design: Design, sums: _core.Moments, intercept: bool
) -> tuple[bool, Coding, _core.Moments]:
    """Whether the model has an intercept, its other columns, and their moments."""
    intercept = intercept and design.intercept
    coding, sums = design.code(sums, intercept)
    if not intercept and sums.predictors == 0:
        raise ValueError("There is nothing to fit: X has no columns, and there is no intercept.")
    return intercept, coding, sums


def require_rows(tally: Tally | None, inputs: Inputs | None = None) -> Tally:
    if tally is None or not tally.sums.rows:
        raise no_rows(tally.dropped if tally else 0, inputs)
    return tally


def no_rows(dropped: int, inputs: Inputs | None) -> ValueError:
    if not dropped:
        return ValueError("There are no rows to fit: the data is empty, or every weight is zero.")
    hint = inputs.empty_columns() if inputs else ""
    return ValueError(f"There are no rows to fit: all {dropped:,} have a missing value.{hint}")


def rows_of(x: Any, y: Any, data: Any) -> Any:
    """The second argument of a model, which with a formula may be called `data`."""
    if data is None:
        return y
    if y is not None or not isinstance(x, str):
        raise TypeError("data goes with a formula and no y, as in ('y ~ a + b', data=frame).")
    return data
