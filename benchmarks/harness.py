"""Times sides against each other, interleaved, and collects the rows of a table."""

import importlib
import importlib.util
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

Side = Callable[[], Any]

_PAUSE = 0.12  # lets the other side's threads stop spinning
_SLOW = 1.5  # a side that takes this many seconds runs once


class Result(NamedTuple):
    seconds: float  # the shortest
    answer: Any


def race(
    sides: Mapping[str, Side], rounds: int = 3, pause: float = _PAUSE, turn: float = 0.05
) -> dict[str, Result]:
    """Each round gives each side `turn` seconds, or one call if that takes longer."""
    results: dict[str, Result] = {}
    for _ in range(rounds):
        for name, side in sides.items():
            best = results[name].seconds if name in results else np.inf
            if _SLOW < best < np.inf:
                continue
            time.sleep(pause)
            spent = 0.0
            while spent < turn:
                start = time.perf_counter()
                answer = side()
                seconds = time.perf_counter() - start
                best, spent = min(best, seconds), spent + seconds
            results[name] = Result(best, answer)
    return results


def optional(module: str) -> Any:
    """A peer that may not install on this machine, or None."""
    found = importlib.util.find_spec(module.partition(".")[0])
    return importlib.import_module(module) if found else None


def require_close(found: Any, right: Any, tolerance: float, what: str) -> None:
    """Relative to the largest right value."""
    error = np.nanmax(np.abs(np.asarray(found) - right)) / np.nanmax(np.abs(right))
    if not error <= tolerance:
        raise AssertionError(f"{what} is off by {error:.1e}")


def duration(seconds: float) -> str:
    value, unit = (
        (seconds * 1e6, "µs")
        if seconds < 1e-3
        else (seconds * 1e3, "ms")
        if seconds < 10
        else (seconds, "s")
    )
    return f"{value:,.{1 if value < 100 else 0}f} {unit}"


class Report:
    """Markdown, printed as it grows."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def say(self, line: str = "") -> None:
        self.lines.append(line)
        print(line, flush=True)

    def table(self, title: str, *columns: str) -> None:
        if self.lines:
            self.say()
        self.say(f"### {title}\n")
        self.row(*columns)
        self.row(*["---"] * len(columns))

    def row(self, *cells: object) -> None:
        self.say(f"| {' | '.join(map(str, cells))} |")

    def comparisons(self, title: str) -> None:
        """Starts a table for `compare`."""
        self.table(title, "case", "linfast", "against", "its time", "speed-up", "target")

    def compare(
        self,
        case: str,
        ours: Side,
        peers: Mapping[str, Side],
        *,
        tolerance: float | None,
        target: float | None = None,
        rounds: int = 3,
    ) -> dict[str, Result]:
        """Adds a row against the fastest peer. Each side returns the numbers that must agree.

        `target` is the least speed-up: 1 / 3 for "at most three times as long".
        """
        results = race({"linfast": ours, **peers}, rounds)
        for name in peers if tolerance is not None else ():
            require_close(
                results["linfast"].answer, results[name].answer, tolerance or 0, f"{case}: {name}"
            )
        mine = results["linfast"].seconds
        if not peers:
            self.row(case, duration(mine), "", "", "", "")
            return results
        fastest = min(peers, key=lambda name: results[name].seconds)
        ratio = results[fastest].seconds / mine
        verdict = (
            "" if target is None else f"{target:.3g}x: {'met' if ratio >= target else '**missed**'}"
        )
        self.row(
            case,
            duration(mine),
            fastest,
            duration(results[fastest].seconds),
            f"{ratio:,.{2 if ratio < 10 else 0}f}x",
            verdict,
        )
        return results
