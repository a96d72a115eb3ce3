"""What grouped and rolling results share: arrays with a row for each fit."""

import contextlib
import re
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np

from linfast._data.chunk import Array, Doubles
from linfast._data.saved import as_array, as_count, as_list, expect
from linfast._data.values import as_level
from linfast._design.base import Coding, Design
from linfast._design.tally import restore_design
from linfast._errors import require
from linfast._results.linear import frozen
from linfast._results.storage import Storable

# In the order of Status in cpp/models/fit_table.hpp.
STATUSES = ("ok", "no_rows", "too_short", "collinear", "out_of_range", "no_key")


class Model(NamedTuple):
    """The columns that all the fits have."""

    design: Design
    coding: Coding
    intercept: bool


class Fits(NamedTuple):
    """As the core gives them: fits along the first axis, and targets along the last."""

    coef: Doubles
    stderr: Doubles
    r2: Doubles
    n: Array
    status: Array
    anchors: Doubles  # as in FitTable


class ManyFits(Storable):
    """Immutable. With several targets, arrays have one more axis, last, for the targets."""

    _model: Model
    _fits: Fits
    _unit: str
    n_dropped: int

    def __init__(self, model: Model, fits: Fits, n_dropped: int) -> None:
        vars(self).update(_model=model, _fits=Fits(*map(frozen, fits)), n_dropped=n_dropped)

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError(f"A fit is immutable: {name} cannot be changed.")

    __delattr__ = __setattr__

    def __len__(self) -> int:
        return len(self._fits.n)

    def _shaped(self, values: Doubles) -> Doubles:
        return values[..., 0] if self._model.design.outcome.flat else values

    @property
    def names(self) -> list[str]:
        """Of the coefficients."""
        _, coding, intercept = self._model
        predictors = coding.predictor_names(self._fits.coef.shape[1] - intercept)
        return ["Intercept"] * intercept + predictors

    @property
    def coef(self) -> Doubles:
        """A row for each fit: the intercept, if there is one, and then the slopes."""
        return self._shaped(self._fits.coef)

    @property
    def intercept(self) -> Doubles:
        """Zero if none was fitted."""
        return self.coef[:, 0] if self._model.intercept else frozen(np.zeros_like(self.r2))

    @property
    def slopes(self) -> Doubles:
        return self.coef[:, int(self._model.intercept) :]

    @property
    def stderr(self) -> Doubles:
        """Classical errors. NaN for a fit with no more rows than coefficients."""
        return self._shaped(self._fits.stderr)

    @property
    def r2(self) -> Doubles:
        """Centred if there is an intercept, and otherwise uncentred. NaN for a constant target."""
        return self._shaped(self._fits.r2)

    @property
    def n(self) -> Array:
        """The rows of each fit, less those that were dropped or have weight zero."""
        return self._fits.n

    @cached_property
    def status(self) -> Array:
        """For each fit, "ok" or the reason why it is NaN."""
        return frozen(np.array(STATUSES, object)[self._fits.status])

    def _frame_index(self, pandas: Any) -> Any:
        raise NotImplementedError

    def to_frame(self) -> Any:
        """A pandas frame with a row for each fit."""
        pandas, outcome = require("pandas", "frames", "to_frame"), self._model.design.outcome
        fits, names = self._fits, self.names
        columns: list[tuple[str, Any]] = []
        for t, target in enumerate(outcome.labels):
            prefix = "" if outcome.flat else f"{target}:"
            columns += zip((f"{prefix}{name}" for name in names), fits.coef[:, :, t].T, strict=True)
            columns += zip((f"{prefix}se({n})" for n in names), fits.stderr[:, :, t].T, strict=True)
            columns.append((f"{prefix}r2", fits.r2[:, t]))
        columns += [("n", fits.n), ("status", pandas.Categorical.from_codes(fits.status, STATUSES))]
        unique: dict[str, Any] = {}
        for name, values in reversed(columns):  # a predictor may be called n, too
            unique[f"coef({name})" if name in unique else name] = values
        return pandas.DataFrame(dict(reversed(unique.items())), self._frame_index(pandas))

    def __repr__(self) -> str:
        counts = np.bincount(self._fits.status, minlength=len(STATUSES))
        tally = ", ".join(f"{n:,} {name}" for n, name in zip(counts, STATUSES, strict=True) if n)
        dropped = f", {self.n_dropped:,} rows dropped" if self.n_dropped else ""
        return (
            f"<{type(self).__name__} of {len(self):,} {self._unit} ({tally or 'none'}),"
            f" {len(self.names)} coefficients{dropped}>"
        )

    def _state(self) -> dict[str, Any]:
        design, coding, intercept = self._model
        return {
            "design": design.state(),
            "coding": coding.state(),
            "intercept": intercept,
            "n_dropped": self.n_dropped,
            **self._fits._replace(status=self._fits.status.astype(np.int8))._asdict(),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        design, intercept = restore_design(state["design"]), bool(state["intercept"])
        fits, targets = Fits(*(state[field] for field in Fits._fields)), design.outcome.width
        count, width, _ = as_array(fits.coef, "f", None, None, targets).shape
        as_array(fits.stderr, "f", count, width, targets)
        as_array(fits.r2, "f", count, targets)
        as_array(fits.n, "i", count)
        as_array(fits.anchors, "f", count, None)
        known = np.isin(as_array(fits.status, "i", count), range(len(STATUSES)))
        expect(known.all(), "a status is unknown")
        model = Model(design, Coding.restore(state["coding"], design, width - intercept), intercept)
        ManyFits.__init__(self, model, fits, as_count(state["n_dropped"]))


class RollingFit(ManyFits, kind="rolling"):
    """The fit of the window that ends at each row of the data, in the order of the rows."""

    _unit = "windows"
    _index: Any  # a pandas index, the state of one, or None

    def __init__(self, model: Model, fits: Fits, n_dropped: int, index: Any) -> None:
        super().__init__(model, fits, n_dropped)
        vars(self)["_index"] = index

    @cached_property
    def index(self) -> Any:
        """That of the data, if it came from pandas, and otherwise None."""
        if not isinstance(self._index, list):
            return self._index
        pandas = require("pandas", "frames", "The index")
        levels = []
        for name, zone, values in self._index:
            level = pandas.Index(restore_labels(values), name=name, tupleize_cols=False)
            if zone:
                level = level.tz_localize("UTC")
                with contextlib.suppress(LookupError, ValueError):  # a zone that is unknown here
                    level = level.tz_convert(zone)
            levels.append(level)
        return levels[0] if len(levels) == 1 else pandas.MultiIndex.from_arrays(levels)

    def _frame_index(self, pandas: Any) -> Any:
        return self.index

    def _state(self) -> dict[str, Any]:
        index = self._index
        if index is not None and not isinstance(index, list):
            index = [_level_state(index.get_level_values(k)) for k in range(index.nlevels)]
        return {**super()._state(), "index": index}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        if (index := state["index"]) is not None:
            expect(as_list(index, list), "the index is empty")
            for name, zone, saved in index:
                as_list([name], str, int, float, bool, type(None))
                values = restore_labels(saved)
                is_zoned = isinstance(zone, str) and values.dtype.kind == "M"
                expect(
                    len(values) == len(self) and (zone is None or is_zoned),
                    "the index is not valid",
                )
        vars(self)["_index"] = index


def _level_state(level: Any) -> list[Any]:
    zone = getattr(level, "tz", None)
    values = (level if zone is None else level.tz_convert(None)).to_numpy()
    name = None if level.name is None else as_level(level.name)
    return [name, zone and str(zone), labels_state(values)]


def labels_state(values: Array) -> list[Any]:
    """A type, and the values in a form that can be stored. Unusual objects become text."""
    if values.dtype.kind in "mMu":
        return [values.dtype.str, values.astype(np.int64)]
    if values.dtype.kind in "fib":
        return [values.dtype.str, values]
    labels = map(as_level, values.tolist())
    finite = [str(v) if type(v) is float and not np.isfinite(v) else v for v in labels]
    return ["object", finite]


def restore_labels(state: list[Any]) -> Array:
    dtype, values = state
    if dtype == "object":
        return np.fromiter(as_list(values, str, int, float, bool), object)
    expect(re.fullmatch(r"[<>|]([fiub]\d\d?|[mM]8\[\w+\])", dtype), "labels have an unknown type")
    return as_array(values, dtype[1] if dtype[1] in "fb" else "i", None).astype(dtype)
