"""The `linfast` command."""

import argparse
import inspect
import json
import math
import os
import sys
import warnings
from typing import Any, NoReturn

import numpy as np

import linfast as lf
from linfast._errors import require
from linfast._results.storage import destination, replacing
from linfast._results.summary import printable
from linfast._sources.files import expand, is_binary_table


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _report("error", f"{message}. See '{self.prog} --help'.")
        sys.exit(2)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="linfast", description="Regression on files of any size.")
    parser.add_argument("--version", action="version", version=lf.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    fit = commands.add_parser("fit", help="fit a formula by least squares")
    fit.add_argument("formula", help="such as 'y ~ a + log(b) + g'")
    predict = commands.add_parser("predict", help="predict with a saved model")
    predict.add_argument("model", help="a file from 'fit --save' or fit.save()")
    for command in (fit, predict):
        command.add_argument(
            "files",
            nargs="+",
            metavar="file",
            help="Parquet, Arrow IPC or CSV; or a folder or glob",
        )
        command.add_argument("--threads", type=int)
        group = command.add_argument_group("CSV input")
        group.add_argument(
            "--decimal",
            choices=[".", ","],
            metavar="MARK",
            help="'.' or ',', where the file is ambiguous",
        )
        group.add_argument("--encoding", help="utf-8 (the default), utf-16 or latin-1")
        group.add_argument(
            "--missing",
            action="append",
            metavar="TEXT",
            help="marks a missing value, in place of NA and the like; repeatable",
        )

    fit.add_argument("--weights", metavar="COLUMN")
    fit.add_argument(
        "--vcov", default="classical", help="classical, HC0 to HC3, or HAC with --lags"
    )
    fit.add_argument("--lags", type=int)
    fit.add_argument(
        "--cluster", action="append", metavar="COLUMN", help="give it twice for two-way clustering"
    )
    fit.add_argument("--json", action="store_true", help="print JSON in place of the summary")
    fit.add_argument("--save", metavar="MODEL", help="also save the fit")
    fit.set_defaults(run=_fit)

    predict.add_argument(
        "-o",
        "--output",
        required=True,
        help="a .csv or .parquet file, with a row for each input row",
    )
    predict.add_argument(
        "--unseen",
        choices=["raise", "nan"],
        default="raise",
        help="what a new level of a category gives",
    )
    predict.set_defaults(run=_predict)

    commands.add_parser("info", help="show the version, instruction set and threads").set_defaults(
        run=_info
    )
    return parser


def _inputs(arguments: argparse.Namespace, output: str | None) -> list[Any]:
    if output:
        destination(output)  # so a mistake in it shows before a long pass
    paths = [path for pattern in arguments.files for path in expand(pattern)]
    for path in [*paths, *filter(None, [getattr(arguments, "model", None)])]:
        if output and os.path.exists(output) and os.path.samefile(output, path):
            raise ValueError(f"{output!r} is an input, and would be overwritten.")
    options = {
        name: value
        for name in ("decimal", "encoding", "missing")
        if (value := getattr(arguments, name))
    }
    return [
        lf.CSV(path, **options) if options and not is_binary_table(path) else path for path in paths
    ]


def _fit(arguments: argparse.Namespace) -> None:
    if "~" not in arguments.formula:
        raise ValueError(
            f"{arguments.formula!r} is not a formula. Give that first, and in quotes: linfast fit"
            " 'y ~ a + b' data.csv"
        )
    options = {
        name: getattr(arguments, name) for name in ("weights", "vcov", "lags", "cluster", "threads")
    }
    fit = lf.ols(arguments.formula, _inputs(arguments, arguments.save), **options)
    text = json.dumps(_as_json(fit), indent=2) if arguments.json else fit.summary()
    if arguments.save:
        fit.save(arguments.save)
    print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))


def _as_json(fit: lf.LeastSquaresFit) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, list | np.ndarray):
            return list(map(plain, value))
        return None if isinstance(value, float) and not math.isfinite(value) else value

    figures = (
        "names coef stderr tvalues pvalues n n_dropped df_resid rank dependent condition "
        "rss sigma r2 adj_r2 f_statistic f_pvalue loglik aic bic"
    )
    return {
        "targets": fit._design.outcome.labels,
        "errors": fit._errors.label if fit._errors else "classical",
        **{figure: plain(getattr(fit, figure)) for figure in figures.split()},
    }


def _predict(arguments: argparse.Namespace) -> None:
    as_csv = arguments.output.lower().endswith(".csv")
    if not as_csv and not arguments.output.lower().endswith(".parquet"):
        raise ValueError(f"The output must be a .csv or .parquet file, not {arguments.output!r}.")
    fit = lf.load(arguments.model)
    if not hasattr(fit, "predict"):
        raise ValueError(f"{arguments.model!r} holds a {type(fit).__name__}, which cannot predict.")
    arrow = require("pyarrow", "frames", "predict")
    options = (
        {"unseen": arguments.unseen}
        if "unseen" in inspect.signature(fit.predict).parameters
        else {}
    )
    values = fit.predict(_inputs(arguments, arguments.output), threads=arguments.threads, **options)
    # Each name starts with a fixed word, so no spreadsheet can take it for a formula.
    columns = {"prediction": values.ravel()}
    if values.ndim > 1 and values.shape[1] > 1:
        columns = {
            f"prediction of {printable(label)}": column
            for label, column in zip(fit._design.outcome.labels, values.T, strict=True)
        }
    table = arrow.Table.from_arrays(
        [_with_nulls(arrow, c) for c in columns.values()], list(columns)
    )
    with replacing(arguments.output) as temporary:
        _write(table, temporary, as_csv)


def _with_nulls(arrow: Any, values: Any) -> Any:
    """`arrow.array` would import pandas, which takes longer than most predictions."""
    present = np.packbits(values == values, bitorder="little")
    buffers = [arrow.py_buffer(part) for part in (present, np.ascontiguousarray(values))]
    return arrow.Array.from_buffers(arrow.float64(), len(values), buffers)


def _write(table: Any, path: str, as_csv: bool) -> None:
    import pyarrow.csv
    import pyarrow.parquet

    if as_csv:  # an empty line would be skipped by readers, and shift the rows after it
        pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(null_string="NA"))
    else:
        pyarrow.parquet.write_table(table, path, use_dictionary=False)


def _info(_: argparse.Namespace) -> None:
    for name, value in lf.info().items():
        print(f"{name}: {value}")


def _report(kind: str, message: object) -> None:
    text = " ".join(str(message).split()).replace("Pass unseen='nan'", "Pass --unseen nan")
    print(f"linfast: {kind}: {printable(text)}", file=sys.stderr)


def main(argv: list[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _report("warning", message)
            arguments.run(arguments)
            sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
        _report("error", str(error) or type(error).__name__)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
