"""The pass that every fit makes over new rows, to predict or to find residuals."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from linfast import _core
from linfast._data.chunk import Chunk, Column
from linfast._data.tables import PIECE_ROWS, as_table
from linfast._design.base import Coding, Design, Piece, explain
from linfast._errors import check_choice
from linfast._sources.opening import open_new_data
from linfast._sources.source import request_for


def map_rows[Result](
    design: Design,
    coding: Coding,
    compute: Callable[[Chunk, Piece], Result],
    x: Any,
    y: Any = None,
    *,
    threads: int,
    unseen: str = "raise",
    with_targets: bool = False,
    per_row: Mapping[str, Any] | None = None,
    sparse: bool = False,
) -> list[Result]:
    """compute(chunk, piece) for each piece of the data. `sparse` is as in `Request`."""
    check_choice("unseen", unseen, ("raise", "nan"))
    if y is not None and design.formula and design.formula.targets:
        raise TypeError("A formula's fit finds y in the data. Pass the data alone.")
    per_row = {name: data for name, data in (per_row or {}).items() if data is not None}
    pieces: Iterable[Piece] | None = _as_one_piece(x) if y is None and not per_row else None
    if pieces is None:
        request = request_for(design.formula, with_targets, threads)
        request = request._replace(
            columns=design.columns(with_targets),
            computes=request.computes or design.computes,
            sparse=sparse and not design.basis,
            # A category stays one even if these rows' levels all look like numbers.
            labels=request.labels.union(coding.present),
        )
        pieces = open_new_data(x, y, per_row).pieces(request)
    results = []
    for piece in pieces:
        chunk = design.encode(piece, coding, with_targets=with_targets, unseen=unseen)
        try:
            results.append(compute(chunk, piece))
        except _core.DataFault as fault:
            describe = design.describe if with_targets else design.describe_without_targets
            raise explain(fault, describe, piece.start, piece.origin) from None
    return results


def _as_one_piece(x: Any) -> list[Piece] | None:
    """For a short array or frame, where a source would cost more than the work."""
    if type(x) is np.ndarray and x.dtype.kind in "fiub" and x.ndim in (1, 2):
        rows: Any = Column(x)
    else:
        rows = as_table(x) if hasattr(x, "shape") else None
    return [Piece(rows.rows, rows, None)] if rows and rows.rows <= PIECE_ROWS else None
