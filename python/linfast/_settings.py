"""Threads, and what linfast is running on."""

import importlib.util
import os

from linfast import _core
from linfast._errors import check_count

_MAX_THREADS = 1024


def info() -> dict[str, str | int]:
    """The version, the instruction set in use, the default thread count and Eigen's version."""
    return {
        "version": _core.VERSION,
        "isa": _core.ISA,
        "threads": _core.default_threads(),
        "eigen": _core.EIGEN_VERSION,
    }


def check_threads(threads: int | None) -> int:
    """The count to give the core, where zero stands for its default."""
    return 0 if threads is None else min(check_count("threads", threads, 1), _MAX_THREADS)


def _register_with_threadpoolctl() -> None:
    import threadpoolctl

    if not hasattr(threadpoolctl, "register"):  # before version 3.2
        return

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "linfast"
        filename_prefixes = ("_linfast",)
        check_symbols = ("linfast_default_threads",)

        def get_num_threads(self) -> int:
            return _core.default_threads()

        def set_num_threads(self, num_threads: int) -> None:
            # Restoring the default lifts the limit, so that the default can change again.
            _core.limit_threads(0)
            if num_threads != _core.default_threads():
                _core.limit_threads(num_threads)

        def get_version(self) -> str:
            return _core.VERSION

    threadpoolctl.register(Controller)


if (_chosen := os.environ.get("LINFAST_THREADS")) and not (_chosen.isdecimal() and int(_chosen)):
    raise ImportError(f"LINFAST_THREADS must be a positive whole number, not {_chosen!r}.")
if importlib.util.find_spec("threadpoolctl"):
    _register_with_threadpoolctl()
