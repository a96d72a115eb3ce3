"""Runs the benchmark suites in `suites/`, or the named ones. Use a quiet machine."""

import argparse
import importlib
import os
import re
import sys
import warnings
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "benchmarks.md"


def main() -> None:
    suites = sorted(path.stem for path in (ROOT / "benchmarks" / "suites").glob("*.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(suites))
    parser.add_argument("--write", action="store_true", help=f"put the tables into {PAGE.name}")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(suites):
        parser.error(f"no such suite: {', '.join(unknown)}")

    # These hold NumPy's BLAS to an old, slow kernel. It reads them when it is imported.
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(variable, None)
    sys.path.append(str(ROOT / "tests"))
    from harness import Report

    warnings.simplefilter("ignore", FutureWarning)  # the peers' own

    for name in arguments.suites or suites:
        report = Report()
        importlib.import_module(f"suites.{name}").run(report)
        print()
        if arguments.write:
            before, _, after = re.split(f"<!-- /?{name} -->", PAGE.read_text())
            tables = "\n".join(report.lines)
            PAGE.write_text(f"{before}<!-- {name} -->\n{tables}\n<!-- /{name} -->{after}")


if __name__ == "__main__":
    main()
