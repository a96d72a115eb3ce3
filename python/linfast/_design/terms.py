"""The design whose predictors are a formula's terms: numbers, categories and their products."""

import copy
import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from linfast import _core
from linfast._basis.base import Place, check_size
from linfast._basis.bspline import BSpline
from linfast._basis.expanded import Expanded, outer_product
from linfast._data.chunk import Chunk, Codes, Column, Flags, Term
from linfast._data.saved import as_list, expect
from linfast._data.values import Labels, Values, as_labels, as_level, as_numbers, as_times
from linfast._design.base import Coding, Design, Outcome, Piece, explain
from linfast._design.grids import Grid, cells_of, grid_of, grids_of
from linfast._design.products import multiply
from linfast._errors import listed
from linfast._formula.coding import code_terms
from linfast._formula.formula import Formula
from linfast._formula.levels import Levels, check_level_count, check_not_numbers, check_target

_UNSEEN = -2


class TermDesign(Design):
    formula: Formula

    def __init__(
        self,
        formula: Formula,
        outcome: Outcome,
        levels: dict[str, Levels],
        seconds: tuple[str, ...],
    ) -> None:
        self.formula, self.outcome, self.levels, self.seconds = formula, outcome, levels, seconds
        self.intercept = formula.intercept
        self._bases = formula.bases
        self._parts = {
            name: (
                basis._numbers(1)[0]
                if isinstance(basis, BSpline)
                else range(1, len(basis._sources(1)) + 1)
            )
            for name, basis in self._bases.items()
        }

        grids = grids_of(formula.terms, tuple(levels))
        self._dense = [grid.numbers for grid in grids if not grid.categories]
        self._grids = sorted(  # so that any two such sums can be merged
            grid._replace(part=part)
            for grid in grids
            if grid.categories
            for part in range(self._width(grid.numbers))
        )
        if levels:
            self._dense.sort()

    def _widths(self, numbers: tuple[str, ...]) -> list[int]:
        return [len(self._parts[name]) if name in self._parts else 1 for name in numbers]

    def _width(self, numbers: tuple[str, ...]) -> int:
        """How many columns the product of some numbers makes."""
        width = math.prod(self._widths(numbers))
        check_size(width, ":".join(numbers))
        return width

    def _dense_columns(self) -> list[tuple[tuple[str, ...], int]]:
        return [(numbers, part) for numbers in self._dense for part in range(self._width(numbers))]

    def _shape(self, grid: Grid) -> tuple[int, ...]:
        return tuple(len(self.levels[name]) for name in grid.categories)

    def _with_levels(self, levels: dict[str, Levels]) -> TermDesign:
        if all(levels[name] is self.levels[name] for name in levels):
            return self
        design = copy.copy(self)
        design.levels = levels
        for grid in self._grids:
            check_level_count(math.prod(design._shape(grid)), ":".join(grid.categories))
        return design

    def sizes(self) -> list[int]:
        dense = sum(map(self._width, self._dense))
        return [dense, *(math.prod(self._shape(grid)) for grid in self._grids)]

    def columns(self, with_targets: bool) -> list[str]:
        return self.formula.columns(with_targets)

    def _evaluate(self, piece: Piece, names: list[str]) -> dict[str, Values]:
        if isinstance(piece.x, Column):
            raise TypeError(
                "This model finds its columns by name, so it needs a frame or a dict with"
                f" {listed(self.columns(False))}, not an array."
            )
        values = {n: self.formula.factors[n].evaluate(piece.x, piece.start) for n in names}
        values |= {n: as_times(values[n]) for n in self.seconds if n in values}
        self.check_times(((n, v) for n, v in values.items() if n not in self.levels), piece)
        return values

    def learn(self, piece: Piece, drop_missing: bool) -> tuple[Design, Chunk]:
        if not (self.formula.targets or isinstance(piece.x, Column)) and (
            extra := set(piece.x.names) - set(self.formula.factors)
        ):
            raise ValueError(
                f"X{piece.origin} has the columns {listed(sorted(extra))}, which earlier rows"
                " lacked."
            )
        return self.learn_from(
            piece, self._evaluate(piece, list(self.formula.factors)), drop_missing
        )

    def learn_from(
        self, piece: Piece, values: dict[str, Values], drop_missing: bool
    ) -> tuple[Design, Chunk]:
        for name in self.formula.targets:
            check_target(values[name], name)
        levels, codes = {}, {}
        for name, known in self.levels.items():
            labels = self._labels(name, values[name], piece)
            if not self.formula.factors[name].categorical:
                check_not_numbers(labels, name, piece.start)
            levels[name], codes[name] = known.learn(labels, name)
            if (allowed := self.formula.factors[name].levels) and (
                odd := set(levels[name].values) - set(allowed)
            ):
                raise ValueError(
                    f"{name} does not list the levels {listed(odd)}, which the data has."
                )
        design = self._with_levels(levels)
        return design, design._chunk(piece, values, codes, True)._replace(drop_missing=drop_missing)

    def _labels(self, name: str, values: Values, piece: Piece) -> Labels:
        if isinstance(values, Labels):
            return values
        labels = as_labels(values)
        if labels.values and all(isinstance(level, str) for level in self.levels[name].values):
            raise TypeError(f"Column {name!r}{piece.origin} holds numbers, but it was text before.")
        return labels

    def encode(self, piece: Piece, coding: Coding, *, with_targets: bool, unseen: str) -> Chunk:
        values = self._evaluate(
            piece, list(self.formula.factors) if with_targets else self.formula.predictors
        )
        codes = {}
        for name, levels in self.levels.items():
            labels = self._labels(name, values[name], piece)
            numbers = np.array(levels.numbers(map(as_level, labels.values)), np.int32)
            numbers[~np.append(coding.present[name], False)[numbers]] = (
                _UNSEEN if unseen == "raise" else -1
            )
            codes[name] = labels.look_up(numbers, -1, np.int32)
            if _UNSEEN in numbers and (rows := np.flatnonzero(codes[name] == _UNSEEN)).size:
                raise ValueError(
                    f"{name} has the level {labels.values[labels.codes[rows[0]]]!r} in row"
                    f" {piece.start + rows[0]}{piece.origin}, which the fit never saw. Pass"
                    " unseen='nan' to get NaN for such rows."
                )
        return self._chunk(piece, values, codes, with_targets)._replace(layout=coding.layout)

    def _chunk(
        self, piece: Piece, values: dict[str, Values], codes: dict[str, Codes], with_targets: bool
    ) -> Chunk:
        products: dict[tuple[str, ...], Any] = {}

        def product(names: tuple[str, ...]) -> Any:
            return products.get(names) or products.setdefault(names, make_product(names))

        def make_product(names: tuple[str, ...]) -> Any:
            columns = [
                as_numbers(values[n], f"Column {n!r}{piece.origin}", piece.start) for n in names
            ]
            if self._bases.keys().isdisjoint(names):
                return columns[0] if len(columns) == 1 else multiply(names, columns, piece)
            factors = [
                self._bases[name]._expand([x], Place())[0] if name in self._bases else x
                for name, x in zip(names, columns, strict=True)
            ]
            return factors[0] if len(factors) == 1 else outer_product(factors)

        def term_values(grid: Grid) -> Any:
            whole = product(grid.numbers)
            return whole.column(grid.part) if isinstance(whole, Expanded) else whole

        crossed = list(dict.fromkeys(grid.categories for grid in self._grids))
        cells = {names: cells_of(names, codes, self.levels) for names in crossed}
        keys = {names: key for key, names in enumerate(crossed)}
        terms = tuple(
            Term(
                cells[grid.categories],
                math.prod(self._shape(grid)),
                keys[grid.categories],
                term_values(grid) if grid.numbers else None,
            )
            for grid in self._grids
        )
        y: tuple[Column, ...] = ()
        if with_targets:
            y = tuple(product((name,)) for name in self.formula.targets) or self.outcome.take(
                piece.y, piece.origin
            )
        return Chunk(piece.rows, tuple(map(product, self._dense)), y, piece.weights, True, terms)

    def joined(self, other: Design) -> Design:
        if not isinstance(other, TermDesign):
            return other.joined(self)
        if self._signature() != other._signature():
            raise ValueError(
                "These Moments cannot be merged: their formulas, or the types of their columns,"
                " differ."
            )
        if self._bases != other._bases:
            raise ValueError(
                "These Moments cannot be merged: their splines have different knots. Give bs() its"
                " knots, lower_bound and upper_bound."
            )
        theirs = other.levels
        return self._with_levels(
            {
                name: ours.including(theirs[name].values, theirs[name].declared, name)
                for name, ours in self.levels.items()
            }
        )

    def _signature(self) -> tuple[Any, ...]:
        return (
            sorted(self._dense),
            self._grids,
            self.formula.targets,
            self.outcome.width,
            self.intercept,
        )

    def adopt(self, sums: _core.Moments, theirs: Design) -> _core.Moments:
        assert isinstance(theirs, TermDesign)
        self.outcome.check_order(theirs.outcome)
        if theirs._dense != self._dense:
            place = {column: j for j, column in enumerate(self._dense_columns())}
            return sums.arranged([place[column] for column in theirs._dense_columns()], len(place))
        moved = {name: self.levels[name].numbers(old.values) for name, old in theirs.levels.items()}
        cells = [self._cells(grid, moved).ravel() for grid in self._grids]
        return sums.renumbered(cells, self.sizes()[1:])

    def _cells(self, grid: Grid, numbers: Mapping[str, list[int]]) -> Any:
        """The cells at which some levels of each category meet, with an axis for each category."""
        everything = np.arange(math.prod(self._shape(grid))).reshape(self._shape(grid))
        return everything[np.ix_(*(np.array(numbers[name], np.intp) for name in grid.categories))]

    def code(self, sums: _core.Moments, intercept: bool) -> tuple[Coding, _core.Moments]:
        if not (self.levels or self._bases) and len(self._dense) == len(self.formula.terms):
            return Coding(list(map(":".join, self.formula.terms))), sums
        totals = dict(zip(self._grids, sums.level_totals(), strict=False))
        present = {
            name: totals.get(Grid((name,), ()), np.zeros(len(known))) > 0
            for name, known in self.levels.items()
        }
        dense = {column: j for j, column in enumerate(self._dense_columns())}
        sizes = self.sizes()
        starts = dict(zip(self._grids, itertools.accumulate(sizes), strict=False))

        names: list[str] = []
        layout = np.full(sum(sizes), -1, np.intp)
        for product in code_terms(self.formula.terms, self.levels, intercept):
            grid = grid_of(product, self.levels)
            chosen = {
                name: self._coded_levels(name, present[name], reduced)
                for name, reduced in product
                if name in self.levels
            }
            firsts = [
                starts[grid._replace(part=part)] if grid.categories else dense[grid.numbers, part]
                for part in range(self._width(grid.numbers))
            ]
            sources = np.reshape(firsts, self._widths(grid.numbers))
            if grid.categories:
                sources = np.add.outer(sources, self._cells(grid, chosen))
            axes = [(grid.numbers + grid.categories).index(name) for name, _ in reversed(product)]
            sources = sources.transpose(axes).ravel()  # the first factor varies fastest
            layout[sources] = len(names) + np.arange(len(sources))
            parts = [
                (
                    [f"{name}[{'T.' * reduced}{self.levels[name].values[n]}]" for n in chosen[name]]
                    if name in chosen
                    else self._part_names(name)
                )
                for name, reduced in product
            ]
            names += (":".join(reversed(words)) for words in itertools.product(*reversed(parts)))
        if not self.levels and (layout == np.arange(len(names))).all():
            return Coding(names), sums
        try:
            return Coding(names, layout, present), sums.arranged(layout, len(names))
        except _core.DataFault as fault:
            labels = [*names, *self.outcome.labels]
            raise explain(fault, lambda j: ("The data", f"column {labels[j]!r}")) from None

    def term_sizes(self, coding: Coding, intercept: bool) -> dict[str, int]:
        """The number of columns of each term that has any, in order."""
        sizes = {
            ":".join(name for name, _ in product): math.prod(
                int(coding.present[name].sum()) - reduced
                if name in self.levels
                else len(self._part_names(name))
                for name, reduced in product
            )
            for product in code_terms(self.formula.terms, self.levels, intercept)
        }
        return {term: size for term, size in sizes.items() if size}

    def _part_names(self, name: str) -> list[str]:
        return [f"{name}[{k}]" for k in self._parts[name]] if name in self._parts else [name]

    def _coded_levels(self, name: str, present: Flags, reduced: bool) -> list[int]:
        factor, levels = self.formula.factors[name], self.levels[name]
        order = (Levels(levels.values, factor.levels) if factor.levels else levels).in_order(
            present
        )
        if factor.base is None or not order:
            return order[reduced:]
        (base,) = levels.numbers([factor.base])
        if base not in order:
            raise ValueError(
                f"The base level of {name} has no rows. The levels are"
                f" {listed(levels.values[n] for n in order)}."
            )
        return [number for number in order if number != base or not reduced]

    def describe(self, column: int) -> tuple[str, str]:
        dense = [numbers for numbers, _ in self._dense_columns()]
        target = column - len(dense)
        if 0 <= target < self.outcome.width and not self.formula.targets:
            return self.describe_target(target)
        products = [
            *dense,
            *((label,) for label in self.outcome.labels),
            *(g.categories + g.numbers for g in self._grids),
        ]
        return "The data" if self.formula.targets else "X", f"column {':'.join(products[column])!r}"

    def describe_without_targets(self, column: int) -> tuple[str, str]:
        return self.describe(column + self.outcome.width * (column >= len(self._dense_columns())))

    def state(self) -> dict[str, Any]:
        levels = [[name, known.values, known.declared] for name, known in self.levels.items()]
        return {
            "formula": self.formula.state(),
            "outcome": self.outcome,
            "levels": levels,
            "seconds": self.seconds,
        }

    @staticmethod
    def restore(state: dict[str, Any]) -> TermDesign:
        levels = {name: Levels.restore(*lists) for name, *lists in state["levels"]}
        formula, outcome = Formula.restore(state["formula"]), Outcome.restore(state["outcome"])
        expect(not formula.needs_knots, "a spline has no knots")
        expect(formula.targets in ((), outcome.names), "the targets do not match the formula")
        marked = {name for name in formula.predictors if formula.factors[name].categorical}
        allowed = set(formula.predictors) - set(formula.bases)
        expect(marked <= set(levels) <= allowed, "the categories do not match the formula")
        return TermDesign(formula, outcome, levels, tuple(as_list(state["seconds"], str)))
