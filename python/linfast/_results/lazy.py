"""Lets the methods that compute a value for each row take data that is spread over workers."""

import functools
import inspect
import numbers
from collections.abc import Callable, Mapping
from typing import Any, cast

from linfast._sources.opening import is_partitioned, open_partitions
from linfast._sources.partitions import RowFunction

_PER_ROW = ("weights", "offset", "by")


def lazy_on_partitions[Method: Callable[..., Any]](*outputs: str) -> Callable[[Method], Method]:
    """The method then runs on each partition, when that is computed. `outputs` name its results."""

    def decorate(method: Method) -> Method:
        @functools.wraps(method)
        def dispatch(fit: Any, *arguments: Any, **options: Any) -> Any:
            if not any(map(is_partitioned, arguments[:1] or options.values())):
                return method(fit, *arguments, **options)
            given = inspect.signature(method).bind(fit, *arguments, **options).arguments
            _, x, *names = given
            per_row = {name: given[name] for name in names if _has_rows(name, given[name])}
            partitions = open_partitions(given[x], given.get("y"), per_row)
            if partitions is None:
                return method(fit, *arguments, **options)
            rest = {name: given[name] for name in names if name != "y" and name not in per_row}
            call = functools.partial(_call, fit, method.__name__, rest)
            return partitions.map(RowFunction(call, outputs, fit._design.outcome.labels))

        return cast(Method, dispatch)

    return decorate


def _has_rows(argument: str, value: Any) -> bool:
    """A number, a column's name and a list of names serve every partition as they are."""
    return argument in _PER_ROW and hasattr(value, "shape") and not isinstance(value, numbers.Real)


def _call(
    fit: Any, method: str, options: Mapping[str, Any], x: Any, y: Any, per_row: Mapping[str, Any]
) -> Any:
    return getattr(fit, method)(*([x] if y is None else [x, y]), **options, **per_row)
