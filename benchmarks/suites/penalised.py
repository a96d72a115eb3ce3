"""Cross-validated penalties, selection, and a very wide sparse ridge."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, lsqr
from sklearn.linear_model import LassoCV, Ridge
from sklearn.model_selection import PredefinedSplit

import linfast as lf
from harness import Report, optional, require_close


def correlated(rows: int, columns: int) -> tuple[Any, Any]:
    """Any two columns have a correlation of one half, and three of them matter."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns))
    X += rng.standard_normal((rows, 1))
    return X, X[:, [3, 20, 47]] @ [1.0, -0.5, 0.25] + rng.standard_normal(rows)


def penalties(report: Report, rows: int) -> None:
    X, y = correlated(rows, 100)
    peer = LassoCV(alphas=lf.lasso(X, y).path.alphas, cv=PredefinedSplit(lf.fold_labels(rows)))
    report.compare(
        f"lasso, 5 folds, 100 alphas, {rows:,} x 100",
        lambda: lf.lasso(X, y).slopes,
        {"LassoCV": lambda: peer.fit(X, y).coef_},
        tolerance=1e-2,  # the peer stops at its default tolerance
        target=25,
    )
    results = report.compare(
        f"ridge, 5 folds, 50 alphas, {rows:,} x 100",
        lambda: lf.ridge(X, y),
        {"our ols": lambda: lf.ols(X, y).coef},
        tolerance=None,
        target=1 / 2,
    )
    fit = results["linfast"].answer
    require_close(fit.slopes, Ridge(fit.alpha).fit(X, y).coef_, 1e-8, "ridge")


def selection(report: Report, rows: int) -> None:
    X, y = correlated(rows, 1000)
    abess = optional("abess")  # left to try every size up to 1,000, it takes minutes
    report.compare(
        f"selection, {rows:,} x 1,000",
        lambda: lf.select(X, y).slopes,
        {"abess": lambda: abess.LinearRegression(support_size=range(21)).fit(X, y).coef_}
        if abess
        else {},
        tolerance=2e-2,  # leaves the peer room for a stray small slope
        target=10,
    )


def sparse_ridge(report: Report, rows: int, columns: int) -> None:
    """Each side gets the loosest tolerance, in powers of ten, that gives six digits."""
    rng, entries = np.random.default_rng(0), 20 * rows
    places = rng.integers(0, columns, entries, np.int32), np.arange(rows + 1, dtype=np.int32) * 20
    X = sparse.csr_array((rng.standard_normal(entries), *places), (rows, columns))
    X.sum_duplicates()
    y = X @ rng.standard_normal(columns) + rng.standard_normal(rows)

    def by_lsqr(tol: float) -> Any:
        means = X.sum(axis=0) / rows
        centred = LinearOperator(
            X.shape,
            matvec=lambda v: X @ v - means @ v,
            rmatvec=lambda r: X.T @ r - means * r.sum(),
            dtype=float,
        )
        return lsqr(centred, y - y.mean(), damp=1.0, atol=tol, btol=tol)[0]

    right = lf.ridge(X, y, 1.0, solver="cg", tol=1e-13).slopes

    def at_six_digits(solve: Any) -> Any:
        for tol in 10.0 ** -np.arange(6, 13):
            if abs(solve(tol) - right).max() <= 1e-6 * abs(right).max():
                break
        return lambda: solve(tol)

    report.compare(
        f"sparse ridge, {rows:,} x {columns:,}, 20 entries a row, six digits",
        at_six_digits(lambda tol: lf.ridge(X, y, 1.0, tol=tol).slopes),
        {
            "lsqr": at_six_digits(by_lsqr),
            "sparse_cg": at_six_digits(
                lambda tol: Ridge(1.0, solver="sparse_cg", tol=tol).fit(X, y).coef_
            ),
        },
        tolerance=2e-6,
        target=2,
    )


def run(report: Report) -> None:
    report.comparisons("Penalties, selection and wide data")
    penalties(report, 500_000)
    selection(report, 100_000)
    sparse_ridge(report, 1_000_000, 100_000)
