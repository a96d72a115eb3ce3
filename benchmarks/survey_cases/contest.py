"""Runs one case: checks linfast against an oracle, and times it beside the fastest right peer."""

import contextlib
import functools
import math
import tempfile
import timeit
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from harness import Result, Side, duration, race, require_close
from survey_cases.interfaces import INTERFACES, Data
from survey_cases.model import Fitted, Peer, Peers
from survey_cases.plan import MODELS, SMALL, Case

_LIMIT = 5.0  # seconds that a peer may take, unless linfast takes nearly as long
_QUICK = 0.5  # a side that takes fewer seconds is timed again
_ORACLE_ROWS = 1000
_FLOAT32_TOLERANCE = 1e-3  # a peer may compute in the data's precision
_PEER_FAULTS = (Exception, pl.exceptions.PanicException)


class Outcome(NamedTuple):
    case: str
    rows: int
    seconds: float = math.nan  # NaN if linfast failed or was wrong
    peer: str = ""
    peer_seconds: float = math.nan
    notes: str = ""

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds

    def cells(self) -> list[str]:
        ours = "**failed**" if math.isnan(self.seconds) else duration(self.seconds)
        if not self.peer:
            return [self.case, ours, "", "", "", self.notes]
        theirs = duration(self.peer_seconds)
        return [self.case, ours, self.peer, theirs, f"{self.ratio:,.2f}x", self.notes]


def run_case(case: Case) -> list[Outcome]:
    """The fit's outcome, and the prediction's. Both are printed."""
    outcomes = []
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        try:
            outcomes.extend(_Contest(case, Path(folder)).outcomes())
        except Exception as error:
            notes = f"{type(error).__name__}: {' '.join(str(error).split())}"
            outcomes.append(Outcome(str(case), case.draw.rows, notes=notes))
    for outcome in outcomes:
        print(" | ".join(outcome.cells()), flush=True)
    return outcomes


def _require_agreement(found: Any, right: Any, tolerance: float, what: str) -> None:
    found, right = (np.asarray(a() if callable(a) else a) for a in (found, right))
    if found.shape != right.shape:
        raise AssertionError(f"{what} has another shape")
    step = 1 + len(right) // 100_000
    found, right = found[::step], right[::step]
    if (np.isnan(found) != np.isnan(right)).any():
        raise AssertionError(f"{what} has NaN elsewhere")
    require_close(found, right, tolerance, what)


class _Contest:
    def __init__(self, case: Case, folder: Path) -> None:
        self.case, self.model, self.rows = case, MODELS[case.model], case.draw.rows
        self.folder, self.held = folder, dict[int, Data]()
        self.tolerance = max(
            self.model.tolerance, _FLOAT32_TOLERANCE * (case.draw.dtype == "float32")
        )
        self.fitted: dict[str, Fitted] = {}

    def data(self, rows: int) -> Data:
        if rows not in self.held:
            draw = self.case.draw._replace(rows=rows)
            self.held[rows] = INTERFACES[self.case.interface](draw, self.folder)
        return self.held[rows]

    def outcomes(self) -> Iterator[Outcome]:
        model, small = self.model, self.data(min(self.rows, _ORACLE_ROWS))
        fit = model.fit(small)
        right = model.oracle(small, fit)
        _require_agreement(model.answer(fit, small), right, model.tolerance, "linfast")

        data = self.data(self.rows)

        def ours() -> Fitted:
            nonlocal fit
            fit = model.fit(data)
            return Fitted(model.answer(fit, data))

        yield self._stage("fit", ours, lambda: model.peers(data, fit))
        if model.predicts:
            own = {name: found.predict for name, found in self.fitted.items() if found.predict}
            yield self._stage(
                "predict",
                lambda: Fitted(model.predict(fit, data)),
                lambda: model.predictors(fit, data) | own,
            )

    def _race(self, sides: dict[str, Side], rounds: int) -> dict[str, Result]:
        return race(sides, rounds, pause=0.04 * (rounds > 1 and self.rows > SMALL), turn=0.01)

    def _stage(self, stage: str, ours: Side, make_peers: Callable[[], Peers]) -> Outcome:
        mine = self._race({"": ours}, 1)[""]
        peers, data = make_peers(), self.data(self.rows)
        seconds, notes = self._right_peers(peers, mine)

        sides = {name: functools.partial(peers[name], data) for name in seconds}
        finalists = {name: sides[name] for name in sorted(seconds, key=seconds.__getitem__)[:2]}
        seconds["linfast"], finalists["linfast"] = mine.seconds, ours
        again = {name: side for name, side in finalists.items() if seconds[name] < _QUICK}
        for name, result in self._race(again, 2).items():
            seconds[name] = min(seconds[name], result.seconds)

        outcome = Outcome(f"{self.case}; {stage}", self.rows, seconds.pop("linfast"), notes=notes)
        if not seconds:
            return outcome
        fastest = min(seconds, key=seconds.__getitem__)
        return outcome._replace(peer=fastest, peer_seconds=seconds[fastest])

    def _right_peers(self, peers: Peers, mine: Result) -> tuple[dict[str, float], str]:
        """The times of the peers that agree with linfast, and what became of the others."""
        limit, data = max(_LIMIT, 1.5 * mine.seconds), self.data(self.rows)
        seconds: dict[str, float] = {}
        left_out: dict[str, list[str]] = {"wrong": [], "fails": [], f"over {limit:.0f} s": []}
        wrong, fails, slow = left_out.values()

        estimates = dict.fromkeys(peers, 0.0)
        for name, peer in peers.items():
            with contextlib.suppress(*_PEER_FAULTS):  # the full problem decides that
                estimates[name] = self._estimate(peer, limit)
        for name in sorted(peers, key=estimates.__getitem__):
            if estimates[name] > limit:
                slow.append(name)
                continue
            if estimates[name] > max(_QUICK / 2, 1.5 * min(seconds.values(), default=math.inf)):
                continue  # it cannot be the fastest
            try:
                result = self._race({name: functools.partial(peers[name], data)}, 1)[name]
            except _PEER_FAULTS as error:
                fails.append(f"{name} ({type(error).__name__})")
                continue
            if result.answer.predict:
                self.fitted[name] = result.answer
            try:
                _require_agreement(result.answer.answer, mine.answer.answer, self.tolerance, name)
                seconds[name] = result.seconds
            except AssertionError as error:
                wrong.append(str(error))
        return seconds, "; ".join(f"{k}: {', '.join(v)}" for k, v in left_out.items() if v)

    def _estimate(self, peer: Peer, limit: float) -> float:
        """Seconds on all the rows, along the line through its times on fewer. It also warms up."""
        if self.case.interface == "command line":
            return 0.0
        peer(self.data(SMALL))
        estimate, before = 0.0, math.inf
        for share in (4**k for k in range(7, 1, -1) if self.rows // 4**k > SMALL):
            side, seconds = functools.partial(peer, self.data(self.rows // share)), math.inf
            for _ in range(2):  # one slow call must not rule a peer out
                seconds = min(seconds, timeit.timeit(side, number=1))
                estimate = seconds + max(0, seconds - before) * (share - 1) * 4 / 3
                if estimate < _QUICK / 2:
                    break
            if estimate > 2 * limit and seconds > max(0.1, 3 * before):
                break
            before = seconds
        return estimate
