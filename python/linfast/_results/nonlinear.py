"""The result of `lf.nls`. Its inference is that of the linear model that is tangent to it."""

import itertools
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from linfast import _core
from linfast._data.chunk import Chunk, Doubles
from linfast._design.base import Coding, Piece
from linfast._design.tally import Tally
from linfast._errors import check_choice, fault_error, listed
from linfast._nonlinear.model import Model
from linfast._nonlinear.rows import BATCH_ROWS, Batch, as_columns, batches_of, joined
from linfast._nonlinear.solve import Solution
from linfast._results import distributions
from linfast._results.inference import InferentialFit, Inverse, ratio
from linfast._results.summary import Section, Summary, _coefficient_tables, _number, _title


class NonlinearFit(InferentialFit):
    """A fit by `lf.nls`. It is immutable, and holds the model function but no rows."""

    converged: bool
    n_iter: int
    message: str
    rss: float
    r2: float
    _function: Model
    _solution: Solution
    _mixes_rows: bool  # as far as the fit has shown

    def __init__(
        self, model: Model, solution: Solution, tally: Tally, mixes_rows: bool, threads: int
    ) -> None:
        vars(self).update(
            _design=tally.design,
            _coding=Coding(model.names),
            _has_intercept=False,
            _threads=threads,
            _model=solution.linear,
            _inverse=Inverse.of(*solution.inverse),
            _sigma=np.array([solution.sigma]),
            _loglik=np.array([solution.loglik]),
            _function=model,
            _solution=solution,
            _mixes_rows=mixes_rows,
            n=tally.sums.rows,
            n_dropped=tally.dropped,
            rank=solution.rank,
            rss=solution.rss,
            r2=solution.r2,
            converged=not solution.failure,
            n_iter=solution.iterations,
            message=solution.message(model.names),
        )

    @property
    def params(self) -> dict[str, float]:
        """`coef` by name."""
        return dict(zip(self.names, self.coef.tolist(), strict=True))

    @property
    def sigma(self) -> float:
        """The residual standard deviation, at weight one."""
        return float(self._sigma[0])

    @property
    def at_bounds(self) -> list[str]:
        """The parameters that ended on a bound. Their errors and p-values ignore it."""
        model, params = self._function, self._coef[:, 0]
        return list(
            itertools.compress(self.names, (params == model.lower) | (params == model.upper))
        )

    def _batch_rows(self, chunk: Chunk) -> int:
        """How many rows to give the model at once."""
        if chunk.rows <= BATCH_ROWS or self._mixes_rows:
            return max(chunk.rows, 1)
        starts = np.linspace(
            0, chunk.rows - 256, min(64, chunk.rows // 8192 + 1), dtype=int
        ).tolist()
        parts = [batch for batch, _ in batches_of(chunk, 256, complete=False, starts=starts)]
        with np.errstate(all="ignore"):
            apart = not parts or self._function.is_rowwise(joined(parts), self._coef[:, 0])
        return BATCH_ROWS if apart else chunk.rows

    def _for_rows(
        self,
        compute: Callable[[Batch, Doubles], list[Doubles]],
        count: int,
        x: Any,
        y: Any = None,
        *,
        with_targets: bool = False,
        weights: Any = None,
    ) -> Doubles:
        """The `count` results of compute(batch, fitted values). NaN where a value is missing."""
        model, params = self._function, self._coef[:, 0]
        if model.form.kind == "columns" and not self._design.formula:
            x = as_columns(x)

        def evaluate(chunk: Chunk, piece: Piece) -> Doubles:
            results, done = np.empty((count, chunk.rows)), 0
            for batch, rows in batches_of(chunk, self._batch_rows(chunk), complete=False):
                if np.isinf(batch.x).any() or (with_targets and np.isinf(batch.y).any()):
                    infinite = np.isinf(batch.x).any(axis=0) | np.isinf(batch.y)
                    row = piece.start + np.arange(chunk.rows)[rows][infinite.argmax()]
                    raise fault_error("infinite", ("The data", ""), row, piece.origin)
                first, end = (
                    (rows.start, rows.stop) if isinstance(rows, slice) else (rows[-1] + 1,) * 2
                )
                results[:, done:first], done = np.nan, end
                for result, values in zip(
                    results, compute(batch, model.values(batch, params)), strict=True
                ):
                    result[rows] = values
            results[:, done:] = np.nan
            return results

        x = [x] if np.isscalar(x) and not isinstance(x, str) else x
        parts = self._map(
            evaluate, x, y, with_targets=with_targets, unseen="nan", per_row={"weights": weights}
        )
        return parts[0] if len(parts) == 1 else np.hstack([np.zeros((count, 0)), *parts])

    def predict(self, x: Any) -> Doubles:  # type: ignore[override]
        """The model's value in each row, or NaN if the row has a missing value."""
        return np.asarray(self._for_rows(lambda _, fitted: [fitted], 1, x)[0])

    def residuals(self, x: Any, y: Any = None) -> Doubles:  # type: ignore[override]
        """y less the fitted value, unweighted. A formula's fit finds y in the data."""
        return np.asarray(self._fitted_and_residuals(x, y, 0)[0][1])

    def _fitted_and_residuals(self, x: Any, y: Any, t: int) -> list[Doubles]:
        return [self._for_rows(lambda b, fit: [fit, b.y - fit], 2, x, y, with_targets=True)]

    def predict_interval(
        self, x: Any, level: float = 0.95, kind: str = "confidence", *, weights: Any = None
    ) -> tuple[Doubles, Doubles]:
        """(low, high) for each row's mean or, with `kind="prediction"`, for a new observation.

        By the delta method. `weights` are those of the new observations, and are one by default.
        """
        check_choice("kind", kind, ("confidence", "prediction"))
        margin = distributions.critical_value(level, self.df_resid) * self.sigma
        solution = self._solution

        def ends(batch: Batch, fitted: Doubles) -> list[Doubles]:
            if batch.weights is not None and (batch.weights < 0).any():
                raise fault_error("negative_weight", ("weights", ""), None, "")
            columns = _core.curve_columns(
                self._function, batch, solution.params, solution.differences, fitted
            )
            chunk = Chunk(
                len(fitted),
                tuple(np.where(np.isinf(c), np.nan, c) for c in columns),
                (),
                None,
                True,
            )
            variance = solution.unit_covariance.fitted_variance(chunk, self._threads)
            if kind == "prediction":
                variance += 1 if batch.weights is None else ratio(1, batch.weights)
            spread = np.sqrt(np.maximum(variance, 0)) * margin
            return [fitted - spread, fitted + spread]

        low, high = self._for_rows(ends, 2, x, weights=weights)
        return low, high

    def summary(self, level: float = 0.95) -> Summary:
        """A table of the parameters and the fit: text, which a notebook shows as HTML."""
        notes = [
            (
                f"R2 {_number(self.r2, '.4f')}. Residual SD {_number(self.sigma)} on"
                f" {self.df_resid:,} degrees of freedom."
            ),
            f"Log-likelihood {self.loglik:.2f}, AIC {self.aic:.2f}, BIC {self.bic:.2f}.",
            self.message if self.converged else f"NOT CONVERGED. {self.message}",
        ]
        if self.at_bounds:
            notes.append(f"On a bound, which the errors ignore: {listed(self.at_bounds)}.")
        if self._design.seconds:
            notes.append(f"Counted in seconds: {listed(self._design.seconds)}.")
        title = _title("Non-linear least squares", self, 0)
        return Summary.of([Section(title, _coefficient_tables(self, level)[0], notes)])

    def __repr__(self) -> str:
        dropped = f", {self.n_dropped:,} dropped" if self.n_dropped else ""
        params = ", ".join(f"{name}={value:.6g}" for name, value in self.params.items())
        state = "" if self.converged else ", not converged"
        return f"<NonlinearFit of {self.n:,} rows{dropped}, {params}{state}>"

    def save(self, path: Any) -> NoReturn:
        """Refuses, because a linfast file holds no code."""
        raise TypeError(
            "A non-linear fit cannot be saved: it has your model function, and a linfast file holds"
            " no code. Keep fit.params and fit.vcov."
        )

    def __reduce__(self) -> NoReturn:
        self.save(None)
