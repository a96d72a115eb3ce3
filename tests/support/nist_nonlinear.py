"""NIST's non-linear problems: each file's model as a function, and its certified values."""

import re
from typing import NamedTuple

import numpy as np
from numpy import arctan, cos, exp, pi, sin

from support.datasets import nist_folder


def _saturation(x, a, k):
    return a * (1 - exp(-k * x))


def _chwirut(x, k, a, b):
    return exp(-k * x) / (a + b * x)


def _gauss(x, a, k, b, m, s, c, n, t):
    return a * exp(-k * x) + b * exp(-((x - m) ** 2) / s**2) + c * exp(-((x - n) ** 2) / t**2)


def _lanczos(x, a, k, b, m, c, n):
    return a * exp(-k * x) + b * exp(-m * x) + c * exp(-n * x)


def _rational(x, *b):
    above = len(b) // 2 + 1
    return np.polyval(b[:above][::-1], x) / np.polyval([*b[above:][::-1], 1], x)


def _enso(x, level, *b):
    cycles = [(12, *b[:2]), b[2:5], b[5:]]
    return level + sum(c * cos(2 * pi * x / t) + s * sin(2 * pi * x / t) for t, c, s in cycles)


MODELS = {
    "Bennett5": lambda x, a, b, c: a * (b + x) ** (-1 / c),
    "BoxBOD": _saturation,
    **dict.fromkeys(["Chwirut1", "Chwirut2"], _chwirut),
    "DanWood": lambda x, a, b: a * x**b,
    "ENSO": _enso,
    "Eckerle4": lambda x, a, s, m: a / s * exp(-0.5 * ((x - m) / s) ** 2),
    **dict.fromkeys(["Gauss1", "Gauss2", "Gauss3"], _gauss),
    **dict.fromkeys(["Hahn1", "Kirby2", "Thurber"], _rational),
    **dict.fromkeys(["Lanczos1", "Lanczos2", "Lanczos3"], _lanczos),
    "MGH09": lambda x, a, b, c, d: a * (x**2 + x * b) / (x**2 + x * c + d),
    "MGH10": lambda x, a, b, c: a * exp(b / (x + c)),
    "MGH17": lambda x, a, b, c, k, m: a + b * exp(-x * k) + c * exp(-x * m),
    "Misra1a": _saturation,
    "Misra1b": lambda x, a, b: a * (1 - (1 + b * x / 2) ** -2),
    "Misra1c": lambda x, a, b: a * (1 - (1 + 2 * b * x) ** -0.5),
    "Misra1d": lambda x, a, b: a * b * x / (1 + b * x),
    "Nelson": lambda x, a, b, k: a - b * x[0] * exp(-k * x[1]),
    "Rat42": lambda x, a, b, k: a / (1 + exp(b - k * x)),
    "Rat43": lambda x, a, b, k, d: a / (1 + exp(b - k * x)) ** (1 / d),
    "Roszman1": lambda x, a, b, c, d: a - b * x - arctan(c / (x - d)) / pi,
}


class Problem(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    starts: np.ndarray
    coef: np.ndarray
    stderr: np.ndarray


def load(name):
    text = (nist_folder() / "nonlinear" / f"{name}.dat").read_text()
    table = np.array(re.findall(r"^\s+b\d+\s+=" + r"\s+(\S+)" * 4, text, re.MULTILINE), float).T
    y, *x = np.loadtxt(text.splitlines()[60:]).T
    return Problem(np.squeeze(x), np.log(y) if name == "Nelson" else y, table[:2], *table[2:])
