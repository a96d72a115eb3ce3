"""Draws the cases of a run."""

import itertools
from typing import NamedTuple

import numpy as np

from survey_cases import command, curves, estimators, least_squares, penalised
from survey_cases.data import Draw
from survey_cases.interfaces import INTERFACES
from survey_cases.model import Model

SMALL, MEDIUM, LARGE = 100, 100_000, 10_000_000
_WIDEST = {SMALL: 8, MEDIUM: 40, LARGE: 6}
_FAMILIES = (least_squares, penalised, curves, estimators, command)
MODELS: dict[str, Model] = {model.name: model for family in _FAMILIES for model in family.MODELS}


class Case(NamedTuple):
    model: str
    interface: str
    draw: Draw
    avx2: bool

    def __str__(self) -> str:
        return f"{self.model}: {self.interface}, {self.draw}{', AVX2' * self.avx2}"


def plan(seed: int) -> list[Case]:
    """Each model meets each of its interfaces and each size, and one case in six is for AVX2."""
    rng, cases = np.random.default_rng(seed), []
    for model in MODELS.values():
        large = model.most_rows >= LARGE and (not model.variant or rng.random() < 0.25)
        count = max(len(model.interfaces), 2 + large)
        others = itertools.cycle(rng.permutation([SMALL, MEDIUM]).tolist())
        sizes = [LARGE] * large + list(itertools.islice(others, count - large))
        interfaces = itertools.cycle(rng.permutation(model.interfaces).tolist())
        for rows, interface in zip(sizes, interfaces, strict=False):
            draw = _draw(rng, model, rows, INTERFACES[interface].forms)
            cases.append(Case(model.name, interface, draw, rng.random() < 1 / 6))
    return cases


def _draw(rng: np.random.Generator, model: Model, rows: int, forms: tuple[str, ...]) -> Draw:
    curve, (fewest, most) = model.target == "curve", model.columns
    dtypes = ["float64", "float64", "float32", *([] if curve else ["int32"])]
    dtype = str(rng.choice(dtypes))
    return Draw(
        seed=int(rng.integers(2**32)),
        rows=rows,
        columns=int(np.exp(rng.uniform(*np.log([fewest, min(most, _WIDEST[rows]) + 1]))) + 1e-9),
        target=model.target,
        dtype=dtype,
        form=str(rng.choice(forms)),
        correlation=0 if curve else float(rng.choice([0, 0.5, 0.95])),
        weighted=model.takes_weights and rng.random() < 0.3,
        missing=model.takes_missing and dtype != "int32" and rng.random() < 0.3,
        groups=model.groups,
    )
