"""Stands for the build of the C++ core that suits this CPU. `_core.pyi` describes it."""

import importlib
import os
import sys

_supported = importlib.import_module("linfast._native._cpu").SUPPORTED.split()
_isa = os.environ.get("LINFAST_ISA", "").strip().lower() or _supported[0]
if _isa not in _supported:
    raise ImportError(
        f"LINFAST_ISA is {_isa!r}, but this CPU runs only: {', '.join(_supported)}. "
        "Choose one of those, or unset it."
    )
sys.modules[__name__] = importlib.import_module(f"linfast._native.{_isa}._linfast")
