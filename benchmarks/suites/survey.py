"""Every function through every interface, on random problems, beside the fastest right peer.

SURVEY_SEED repeats a run. SURVEY_ONLY (a regular expression for a case's label) and SURVEY_ROWS
(such as 100,100000) narrow it without changing any case.
"""

import copy
import itertools
import math
import multiprocessing
import os
import re
import secrets
import statistics
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import machine
from harness import Report, Side, duration, race
from survey_cases.contest import Outcome, run_case
from survey_cases.data import Draw
from survey_cases.interfaces import Arrays
from survey_cases.model import Model
from survey_cases.plan import LARGE, MEDIUM, MODELS, SMALL, Case, plan

_WORST = 15
_MOST_GROWTH = 11
_MEMORY_NOISE = 1  # MB


def run_cases(cases: list[Case]) -> list[Outcome]:
    """The instruction set is chosen on import, so the AVX2 cases need another process."""
    outcomes = [outcome for case in cases if not case.avx2 for outcome in run_case(case)]
    if not (rest := [case for case in cases if case.avx2]):
        return outcomes
    with mock.patch.dict(os.environ, LINFAST_ISA="avx2"):
        probe = subprocess.run([sys.executable, "-c", "import linfast"], capture_output=True)
        if probe.returncode == 0:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                return outcomes + [
                    outcome for found in pool.map(run_case, rest) for outcome in found
                ]
    print("linfast has no AVX2 here, so those cases run on its default instruction set.")
    return outcomes + [outcome for case in rest for outcome in run_case(case._replace(avx2=False))]


def summarise(report: Report, outcomes: list[Outcome]) -> None:
    ranked = sorted((outcome for outcome in outcomes if outcome.peer), key=lambda o: o.ratio)
    print("\nThe whole ranking:", *(f"{o.ratio:9.2f}x  {o.case}" for o in ranked), sep="\n")
    report.table(
        "Speed-up over the fastest peer that is right. Target: none is slower",
        *("rows", "timings", "with a peer", "slower", "geometric mean"),
    )
    for rows in sorted({outcome.rows for outcome in ranked}):
        ratios = [outcome.ratio for outcome in ranked if outcome.rows == rows]
        report.row(
            f"{rows:,}",
            sum(outcome.rows == rows for outcome in outcomes),
            len(ratios),
            sum(ratio < 1 for ratio in ratios),
            f"{statistics.geometric_mean(ratios):.1f}x",
        )
    report.table(
        f"The {_WORST} worst ratios",
        *("case", "linfast", "against", "its time", "speed-up", "peers left out"),
    )
    for outcome in ranked[:_WORST]:
        report.row(*outcome.cells())


def _two_sizes(model: Model, seed: int) -> dict[str, Side]:
    """The smaller fit takes each tenth of the rows in turn, so that it too misses the cache."""
    columns, plain = min(4, model.columns[1]), ("float64", "row-major", 0, False, False)
    whole = Arrays(Draw(seed, LARGE, columns, model.target, *plain, model.groups), Path())
    tenths = [copy.copy(whole) for _ in range(10)]
    for k, tenth in enumerate(tenths):
        tenth.hold(whole.rows.take(slice(k * LARGE // 10, (k + 1) * LARGE // 10)))
    turns = itertools.cycle(tenths)
    return {"1M": lambda: model.fit(next(turns)), "10M": lambda: model.fit(whole)}


def scaling(report: Report, models: list[Model], seed: int) -> None:
    report.table(
        f"From 1M to 10M rows. Targets: at most {_MOST_GROWTH}x the time, and no more memory in a"
        " model that streams",
        *("model", "1M", "10M", "growth", "extra memory, MB", "target"),
    )
    for model in models:
        sides = _two_sizes(model, seed)
        short, long = (result.seconds for result in race(sides, 2, pause=0.02).values())
        less, more = map(machine.extra_megabytes, sides.values())
        grows = model.streams and more > less + _MEMORY_NOISE
        report.row(
            model.name,
            duration(short),
            duration(long),
            f"{long / short:.1f}x",
            f"{less:,.0f} to {more:,.0f}{'' if model.streams else ' (holds the rows)'}",
            "**missed**" if grows or long > _MOST_GROWTH * short else "met",
        )


def run(report: Report) -> None:
    seed = int(os.environ.get("SURVEY_SEED") or secrets.randbelow(1_000_000))
    only = re.compile(os.environ.get("SURVEY_ONLY", ""))
    listed = os.environ.get("SURVEY_ROWS")
    sizes = [int(rows) for rows in listed.split(",")] if listed else [SMALL, MEDIUM, LARGE]
    cases = [case for case in plan(seed) if case.draw.rows in sizes and only.search(str(case))]
    report.say(f"{len(cases)} cases, drawn with `SURVEY_SEED={seed}`.")

    outcomes = run_cases(cases)
    summarise(report, outcomes)
    models = [
        model
        for model in MODELS.values()
        if not model.variant and "formula" in model.interfaces and only.search(f"{model.name}:")
    ]
    if LARGE in sizes and models:
        scaling(report, models, seed)
    if failed := [f"{o.case}: {o.notes}" for o in outcomes if math.isnan(o.seconds)]:
        raise AssertionError("\n".join([f"With SURVEY_SEED={seed}, these failed:", *failed]))
