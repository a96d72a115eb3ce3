"""A fit as a table, in text and in HTML."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from linfast._errors import listed

if TYPE_CHECKING:
    from linfast._results.generalized import GeneralizedFit
    from linfast._results.inference import InferentialFit
    from linfast._results.least_squares import LeastSquaresFit


class Section(NamedTuple):
    title: str
    table: list[list[str]]  # the header first
    notes: list[str]


class Summary(str):
    """Text, which a notebook shows as HTML."""

    _sections: list[Section]

    @staticmethod
    def of(sections: list[Section]) -> Summary:
        summary = Summary("\n\n".join(map(_as_text, sections)))
        summary._sections = sections
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return "".join(map(_as_html, self._sections))


def printable(text: str) -> str:
    """With control characters spelled out, so that a name cannot steer a terminal."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    )


def _as_text(section: Section) -> str:
    table = [list(map(printable, row)) for row in section.table]
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    header, *rows = (
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths, strict=True)])
        for row in table
    )
    rule = "-" * len(header)
    return "\n".join(
        [printable(section.title), "", header, rule, *rows, rule, *map(printable, section.notes)]
    )


def _as_html(section: Section) -> str:
    import html

    def escape(text: str) -> str:
        return html.escape(text).replace("$", "<span>$</span>")  # or a notebook typesets it

    header, *rows = ([escape(cell) for cell in row] for row in section.table)
    head = "".join(f"<th>{cell}</th>" for cell in header)
    body = "".join(
        f'<tr><th style="text-align: left">{name}</th><td>{"</td><td>".join(cells)}</td></tr>'
        for name, *cells in rows
    )
    notes = "<br>".join(map(escape, section.notes))
    table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    return f"<p><b>{escape(section.title)}</b></p>{table}<p>{notes}</p>"


def _number(value: float, style: str = ".6g") -> str:
    return "NaN" if math.isnan(value) else format(value, style)


def _probability(p: float) -> str:
    return "<1e-16" if p < 1e-16 else _number(p, ".4f" if p >= 1e-4 else ".1e")


def _coefficient_tables(fit: InferentialFit, level: float) -> list[list[list[str]]]:
    """One for each target."""
    columns, tail = fit._columns(level).values(), 50 * (1 - level)
    statistic = "z" if math.isinf(fit._df) else "t"
    header = ["", "coef", "std err", statistic, "p", f"{tail:.4g}%", f"{100 - tail:.4g}%"]

    def row(
        name: str, coef: float, stderr: float, ratio: float, p: float, *ends: float
    ) -> list[str]:
        return [
            name,
            _number(coef),
            _number(stderr, ".4g"),
            _number(ratio, ".2f" if abs(ratio) < 1e6 else ".2e"),
            _probability(p),
            *map(_number, ends),
        ]

    return [
        [header, *map(row, fit.names, *(column[:, t].tolist() for column in columns), strict=True)]
        for t in range(fit._design.outcome.width)
    ]


def _title(model: str, fit: InferentialFit, target: int) -> str:
    dropped = f", {fit.n_dropped:,} dropped for missing values" if fit.n_dropped else ""
    return f"{model} of {fit._design.outcome.labels[target]}: {fit.n:,} rows{dropped}"


def _design_notes(fit: InferentialFit, errors: str = "classical") -> list[str]:
    notes = [
        f"Standard errors: {fit._errors.label if fit._errors else errors}. Condition number"
        f" {fit.condition:.3g}."
    ]
    if fit.dependent:
        notes.append(f"{fit._dependence()}: rank {fit.rank} of {len(fit.names)}.")
    if fit._design.seconds:
        notes.append(f"Counted in seconds: {listed(fit._design.seconds)}.")
    return notes


def summarise(fit: LeastSquaresFit, level: float) -> Summary:
    tables, notes = _coefficient_tables(fit, level), _design_notes(fit)
    figures = ("r2", "adj_r2", "sigma", "f_statistic", "f_pvalue", "loglik", "aic", "bic")
    by_target = np.column_stack([getattr(fit, figure) for figure in figures])
    sections = []
    for t, (r2, adjusted, sigma, f, f_pvalue, loglik, aic, bic) in enumerate(by_target):
        quality = [
            (
                f"R2{'' if fit._has_intercept else ' (uncentred)'} {_number(r2, '.4f')}, adjusted"
                f" {_number(adjusted, '.4f')}. Residual SD {_number(sigma)} on {fit.df_resid:,}"
                " degrees of freedom."
            ),
            (
                f"F {_number(f)}, p {_probability(f_pvalue)}. Log-likelihood {loglik:.2f}, AIC"
                f" {aic:.2f}, BIC {bic:.2f}."
            ),
        ]
        sections.append(Section(_title("Least squares", fit, t), tables[t], quality + notes))
    return Summary.of(sections)


def summarise_generalized(fit: GeneralizedFit, level: float) -> Summary:
    (table,) = _coefficient_tables(fit, level)
    notes = [
        f"Deviance {_number(fit.deviance)} on {fit.df_resid:,} degrees of freedom, null deviance"
        f" {_number(fit.null_deviance)}. Pseudo R2 {_number(fit.pseudo_r2, '.4f')}. Dispersion"
        f" {_number(fit.dispersion)}.",
        f"{'Converged' if fit.converged else 'NOT CONVERGED'} in {fit.n_iter} iterations.",
    ]
    if fit.alpha:
        table = [row[:2] for row in table]
        notes[1] += f" Ridge penalty {_number(fit.alpha)}."
    else:
        loglik, aic, bic = (np.ravel(figure)[0] for figure in (fit.loglik, fit.aic, fit.bic))
        notes[1] += f" Log-likelihood {loglik:.2f}, AIC {aic:.2f}, BIC {bic:.2f}."
    notes += _design_notes(fit, "none, because of the penalty" if fit.alpha else "classical")
    if fit.separated:
        notes.append(fit._separation())
    model = "Logistic" if fit.family == "binomial" else f"{fit.family.title()} (log link)"
    return Summary.of([Section(_title(f"{model} regression", fit, 0), table, notes)])
