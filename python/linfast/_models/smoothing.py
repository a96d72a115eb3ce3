"""What the smoothers share: reading numeric rows into a pass of the core."""

import math
import numbers
from typing import Any

from linfast import _core
from linfast._data.chunk import Chunk
from linfast._design.base import Design, explain
from linfast._design.terms import TermDesign
from linfast._errors import listed
from linfast._passes.inputs import Inputs, no_rows
from linfast._results.smooth import predictor_names


def read_rows(
    inputs: Inputs,
    rows: _core.KnotSurvey | _core.PointCollector | _core.SplineSums,
    model: str,
    most_columns: int,
) -> Design:
    """One pass over the data, which must have a row that counts."""
    inputs.source.require_one_place(model)
    design = None
    for design, chunk, piece in inputs.learn(lambda: bool(rows.rows)):
        if not rows.rows:
            _check_shape(design, chunk, model, most_columns)
        try:
            rows.add(chunk, inputs.threads)
        except _core.DataFault as fault:
            raise explain(fault, design.describe, piece.start, piece.origin) from None
    if design is None or not rows.rows:
        raise no_rows(getattr(rows, "dropped", 0), inputs)
    return design


def _check_shape(design: Design, chunk: Chunk, model: str, most_columns: int) -> None:
    if isinstance(design, TermDesign) and chunk.terms:
        raise TypeError(
            f"{model} needs numeric predictors, but these are categories: {listed(design.levels)}."
            " Fit each group on its own."
        )
    if design.formula and design.formula.bases:
        raise ValueError(f"{model} finds the curve itself. Leave poly() and bs() out.")
    if design.outcome.width != 1:
        raise ValueError(
            f"{model} takes one target, but y has {design.outcome.width} columns. Fit each on its"
            " own."
        )
    if not 1 <= (count := len(predictor_names(design))) <= most_columns:
        allowed = (
            "one predictor, but has {}. For several, use lf.local_linear."
            if most_columns == 1
            else f"1 to {most_columns} predictors, but has {{}}."
        )
        raise ValueError(f"{model} takes {allowed.format(count)}")


def check_positive(argument: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{argument} must be a number, not {value!r}.")
    if not (math.isfinite(value) and float(value) > 1e-300):
        raise ValueError(f"{argument} must be positive and finite, not {value!r}.")
    return float(value)
