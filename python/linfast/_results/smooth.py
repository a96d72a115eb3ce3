"""The results of the smoothers."""

import math
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np

from linfast import _core
from linfast._data.chunk import Chunk, Doubles
from linfast._data.saved import as_count, expect
from linfast._design.base import Coding, Design, Piece
from linfast._design.numeric import NumericDesign
from linfast._design.tally import restore_design
from linfast._design.terms import TermDesign
from linfast._errors import check_choice
from linfast._results.distributions import critical_value
from linfast._results.lazy import lazy_on_partitions
from linfast._results.linear import frozen
from linfast._results.new_rows import map_rows
from linfast._results.plots import _axes
from linfast._results.storage import Storable
from linfast._results.summary import printable
from linfast._settings import check_threads

KERNELS = ("gaussian", "tricube", "epanechnikov", "uniform")  # in the core's order
_CURVE_POINTS, _GRID_POINTS = 1000, 120


def predictor_names(design: Design) -> list[str]:
    if isinstance(design, TermDesign):
        return [":".join(names) for names in design._dense]
    assert isinstance(design, NumericDesign)
    return Coding(design.names).predictor_names(design.width)


class _Noise(NamedTuple):
    df: float
    df_resid: float
    sigma: float
    scale: float  # turns the root of the core's variance into a standard error


class SmoothFit(Storable):
    """A fitted curve or surface. Immutable."""

    _design: Design
    _model: Any
    _figures: dict[str, Any]
    _threads: int
    n: int
    n_dropped: int

    def __init__(
        self,
        design: Design,
        model: Any,
        n: int,
        n_dropped: int,
        threads: int,
        figures: dict[str, Any],
    ) -> None:
        vars(self).update(
            _design=design,
            _model=model,
            n=n,
            n_dropped=n_dropped,
            _threads=threads,
            _figures=figures,
        )

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError(f"A fit is immutable: {name} cannot be changed.")

    __delattr__ = __setattr__

    @property
    def _noise(self) -> _Noise:
        raise NotImplementedError

    def _bounds(self) -> list[tuple[float, float]]:
        raise NotImplementedError

    @property
    def names(self) -> list[str]:
        """Of the predictors."""
        return predictor_names(self._design)

    @property
    def df(self) -> float:
        """The effective degrees of freedom: the sum of the rows' leverages."""
        return self._noise.df

    @property
    def df_resid(self) -> float:
        return self._noise.df_resid

    @property
    def sigma(self) -> float:
        """The standard deviation of the noise in a row of weight one."""
        return self._noise.sigma

    @lazy_on_partitions("prediction")
    def predict(self, X: Any, *, threads: int | None = None) -> Doubles:
        """The fitted value of each row; NaN if it has a missing value, or the fit is undefined."""
        return self._joined([found[0] for found, _ in self._evaluate(X, False, None, threads)])

    @lazy_on_partitions("low", "high")
    def predict_interval(
        self,
        X: Any,
        level: float = 0.95,
        kind: str = "confidence",
        *,
        weights: Any = None,
        threads: int | None = None,
    ) -> tuple[Doubles, Doubles]:
        """(low, high) for the smoother's expected value or, with `kind="prediction"`, a new row.

        `weights` are those of the new rows, and are one by default.
        """
        check_choice("kind", kind, ("confidence", "prediction"))
        critical, low, high = self._critical_value(level), [], []
        for (value, variance), precision in self._evaluate(X, True, weights, threads):
            with np.errstate(divide="ignore", invalid="ignore"):
                variance *= self._noise.scale**2
                if kind == "prediction":
                    if np.any(precision < 0):
                        raise ValueError("weights has a negative value, but must have none.")
                    variance += self.sigma**2 / precision
                margin = critical * np.sqrt(variance)
            low.append(value - margin)
            high.append(value + margin)
        return self._joined(low), self._joined(high)

    def plot(self, level: float = 0.95, *, ax: Any = None) -> Any:
        """The curve and its confidence band, or the contours of a surface. Returns the axes."""
        bounds, design = self._bounds(), self._design
        if len(bounds) > 2:
            raise ValueError(
                f"plot draws one or two predictors, but this fit has {len(bounds)}. Call predict"
                " on a slice, and plot that."
            )
        critical, ax = self._critical_value(level), _axes(ax)
        count = _CURVE_POINTS if len(bounds) == 1 else _GRID_POINTS
        grid = np.meshgrid(*(np.linspace(low, high, count) for low, high in bounds))
        chunk = Chunk(grid[0].size, tuple(side.ravel() for side in grid), (), None, True)
        value, variance = self._model.evaluate(chunk, True, self._threads)
        labels = [printable(name) + " (seconds)" * (name in design.seconds) for name in self.names]
        labels.append(printable(design.outcome.labels[0]))
        if len(bounds) == 1:
            margin = critical * self._noise.scale * np.sqrt(variance)
            (line,) = ax.plot(grid[0], value, label="fit")
            ax.fill_between(
                grid[0],
                value - margin,
                value + margin,
                color=line.get_color(),
                alpha=0.25,
                linewidth=0,
                label=f"{100 * level:g}% confidence band",
            )
            ax.legend()
        else:
            contours = ax.contourf(*grid, value.reshape(count, count), levels=14)
            ax.figure.colorbar(contours, ax=ax).set_label(labels[2], parse_math=False)
        ax.set_xlabel(labels[0], parse_math=False)
        ax.set_ylabel(labels[1], parse_math=False)
        return ax

    def _critical_value(self, level: float) -> float:
        return critical_value(level, self.df_resid)

    def _evaluate(
        self, x: Any, variances: bool, weights: Any, threads: int | None
    ) -> list[tuple[Doubles, Any]]:
        """For each piece: the values above any variances, and the weights."""
        count = self._threads if threads is None else check_threads(threads)

        def evaluate(chunk: Chunk, piece: Piece) -> tuple[Doubles, Any]:
            values = self._model.evaluate(chunk._replace(weights=None), variances, count)
            return values, 1 if piece.weights is None else piece.weights.as_doubles()

        per_row = {"weights": weights}
        return map_rows(self._design, Coding(None), evaluate, x, threads=count, per_row=per_row)

    def _joined(self, parts: list[Doubles]) -> Doubles:
        values = parts[0] if len(parts) == 1 else np.concatenate([np.zeros(0), *parts])
        return values if self._design.outcome.flat else values[:, None]

    def _describe(self, title: str, setting: str) -> str:
        dropped = f", {self.n_dropped:,} dropped" if self.n_dropped else ""
        model = f"{self._design.outcome.labels[0]} ~ {' + '.join(self.names)}"
        return f"<{title} of {printable(model)}: {self.n:,} rows{dropped}, {setting}>"

    def _state(self) -> dict[str, Any]:
        return {
            "design": self._design.state(),
            "model": self._model.state(),
            "n": self.n,
            "n_dropped": self.n_dropped,
            "figures": {name: np.array(float(value)) for name, value in self._figures.items()},
        }

    def _restore_with(self, model: Any, state: dict[str, Any], figures: tuple[str, ...]) -> None:
        design, counts = restore_design(state["design"]), (state["n"], state["n_dropped"])
        values = {name: float(state["figures"][name]) for name in figures}
        SmoothFit.__init__(self, design, model, as_count(counts[0]), as_count(counts[1]), 0, values)
        expect(
            isinstance(design, NumericDesign | TermDesign)
            and (design.sizes(), design.outcome.width) == ([len(self._bounds())], 1),
            "the design does not match the fit",
        )


class SplineFit(SmoothFit, kind="spline"):
    """What `spline` returns. It holds no rows."""

    @property
    def alpha(self) -> float:
        """The weight of the integral of the squared second derivative."""
        return float(self._figures["alpha"])

    @property
    def knots(self) -> Doubles:
        state = self._model.state()
        return frozen(state["knots"] + state["origin"][0])

    @property
    def _noise(self) -> _Noise:
        df_resid, rss = self._figures["df_resid"], self._figures["rss"]
        sigma = math.sqrt(rss / df_resid) if df_resid > 1e-6 else math.nan
        return _Noise(self._figures["df"], df_resid, sigma, sigma)

    def _bounds(self) -> list[tuple[float, float]]:
        return [(self.knots[0], self.knots[-1])]

    def __repr__(self) -> str:
        return self._describe("Spline", f"df {self.df:.4g}")

    def _restore(self, state: dict[str, Any]) -> None:
        curve = _core.SplineCurve.restore(state["model"])
        self._restore_with(curve, state, ("alpha", "df", "df_resid", "rss"))
        expect(not self._figures["rss"] < 0, "the sum of squares is negative")


class LocalFit(SmoothFit, kind="local"):
    """What `kernel_regression` and `local_linear` return. It holds a copy of the rows."""

    @property
    def bandwidth(self) -> Any:
        """A number, or one for each of several columns. None if neighbours set it at each place."""
        units = self._model.rule()["units"]
        return None if self.neighbors else float(units[0]) if len(units) == 1 else frozen(units)

    @property
    def neighbors(self) -> int | None:
        """How many rows the bandwidth reaches, or None if it is fixed."""
        return int(self._model.rule()["neighbors"]) or None

    @property
    def kernel(self) -> str:
        return KERNELS[int(self._model.rule()["kernel"])]

    @property
    def robust(self) -> bool:
        return bool(self._figures["robust"])

    @cached_property
    def _noise(self) -> _Noise:
        return _Noise(*self._model.noise(self._threads))

    def _bounds(self) -> list[tuple[float, float]]:
        return list(self._model.bounds())

    def __repr__(self) -> str:
        rule = self._model.rule()
        title = "Local linear regression" if rule["linear"] else "Kernel regression"
        widths = ", ".join(f"{unit:.4g}" for unit in rule["units"])
        reach = f"{self.neighbors:,} neighbors" if self.neighbors else f"bandwidth {widths}"
        return self._describe(title, f"{self.kernel} kernel, {reach}{', robust' * self.robust}")

    def _restore(self, state: dict[str, Any]) -> None:
        try:
            smoother = _core.LocalSmoother.restore(state["model"])
        except _core.DataFault:
            raise ValueError("the rows are out of range") from None
        self._restore_with(smoother, state, ("robust",))
