"""The file format of `save` and `lf.load`. `docs/storage.md` specifies it."""

import contextlib
import math
import os
import struct
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from linfast._data.saved import as_count, expect
from linfast._errors import FormatError

_MAGIC = b"\x89LINFAST"
_VERSION = 1
_PREFIX = struct.Struct("<8sIQ")  # magic, version, length of the header
_DIGEST_BYTES = 32
_DTYPES = {"f": "<f8", "i": "<i8", "b": "|b1"}

Path = str | os.PathLike[str]


class Storable:
    """Gives `save`, pickling and copying to a class that can list and restore its state."""

    _classes: ClassVar[dict[str, type[Storable]]] = {}
    _kind: ClassVar[str]

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind:
            cls._kind = kind
            Storable._classes[kind] = cls

    def _state(self) -> dict[str, Any]:
        """Plain values, lists, dicts and NumPy arrays."""
        raise NotImplementedError

    def _restore(self, state: dict[str, Any]) -> None:
        """Takes the place of `__init__`."""
        raise NotImplementedError

    def save(self, path: Path) -> None:
        """Write a file that `lf.load` reads. An earlier file stays whole until this one is."""
        content = _encode(self)
        with replacing(path) as temporary, open(temporary, "wb") as file:
            file.write(content)

    def __reduce__(self) -> tuple[Any, ...]:
        return _decode, (_encode(self), "The pickle")


def load(path: Path) -> Any:
    """The fit or `Moments` that `save` wrote. Nothing in the file is executed."""
    with open(os.path.expanduser(path), "rb") as file:
        start = file.read(len(_MAGIC))
        return _decode(start + file.read() if start == _MAGIC else start, repr(os.fspath(path)))


def destination(path: Path) -> str:
    """The file that writing to `path` would make or replace."""
    target = os.path.realpath(os.path.expanduser(path))
    folder = os.path.dirname(target)
    if not os.path.isdir(folder):
        raise FileNotFoundError(
            f"Cannot write {os.fspath(path)!r}: the folder {folder!r} does not exist."
        )
    if os.path.exists(target) and not os.path.isfile(target):
        raise ValueError(f"Cannot write {os.fspath(path)!r}: it is not a regular file.")
    return target


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[str]:
    """Gives a new file to write, and moves it to `path` if that succeeds."""
    target = destination(path)
    folder, exists = os.path.dirname(target), os.path.exists(target)
    temporary = os.path.join(folder, f".linfast-{os.urandom(6).hex()}.tmp")
    descriptor = os.open(
        temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if exists else 0o666
    )
    try:
        try:
            yield temporary
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
        if exists:
            os.chmod(temporary, os.stat(target).st_mode)
        os.replace(temporary, target)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise


def _encode(value: Storable) -> bytes:
    import hashlib
    import json

    arrays = bytearray()

    def describe(array: Any) -> dict[str, Any]:
        dtype, offset = _DTYPES[array.dtype.kind], len(arrays)
        arrays.extend(array.astype(dtype, copy=False).tobytes())
        return {"$array": dtype, "shape": array.shape, "offset": offset}

    header = json.dumps(
        {"kind": value._kind, "state": value._state()}, default=describe, allow_nan=False
    ).encode()
    content = b"".join([_PREFIX.pack(_MAGIC, _VERSION, len(header)), header, arrays])
    return content + hashlib.sha256(content).digest()


def _import_all_results() -> None:
    """A class is known by its kind once its module has been imported."""
    import linfast

    for name in linfast.__all__:
        getattr(linfast, name)


def _finite(text: str) -> float:
    expect(math.isfinite(number := float(text)), f"its header holds {text:.50}")
    return number


def _decode(content: bytes, name: str) -> Storable:
    import hashlib
    import json

    if not content.startswith(_MAGIC):
        raise FormatError(f"{name} is not a linfast file.")
    body = memoryview(content)[:-_DIGEST_BYTES]
    if len(body) < _PREFIX.size or hashlib.sha256(body).digest() != content[-_DIGEST_BYTES:]:
        raise FormatError(f"{name} is cut off or altered: its checksum does not match.")
    _, version, length = _PREFIX.unpack_from(body)
    if version > _VERSION:
        raise FormatError(
            f"{name} has format version {version}, but this linfast reads up to {_VERSION}. Upgrade"
            " linfast."
        )
    arrays = body[_PREFIX.size + length :]
    unread = len(arrays)

    def read(entry: dict[str, Any]) -> Any:
        nonlocal unread
        if "$array" not in entry:
            return entry
        dtype = {known: known for known in _DTYPES.values()}[entry["$array"]]
        shape = list(map(as_count, entry["shape"]))
        array = np.frombuffer(arrays, dtype, math.prod(shape), entry["offset"]).reshape(shape)
        unread -= array.nbytes  # so a small file cannot ask for much memory
        expect(unread >= 0 and max(shape, default=0) <= len(body), "its arrays exceed the file")
        return array.view(np.uint8) != 0 if array.dtype == bool else array.copy()

    try:
        header = json.loads(
            bytes(body[_PREFIX.size : _PREFIX.size + length]),
            object_hook=read,
            parse_float=_finite,
            parse_constant=_finite,
        )
        if header["kind"] not in Storable._classes:
            _import_all_results()
        if header["kind"] not in Storable._classes:
            raise FormatError(
                f"{name} holds a {header['kind']!r}, which this linfast does not know. Upgrade"
                " linfast."
            )
        value = object.__new__(Storable._classes[header["kind"]])
        value._restore(header["state"])
    except FormatError:
        raise
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RuntimeError,
    ) as error:
        reason = str(error) if type(error) is ValueError else repr(error)
        raise FormatError(f"{name} is not a valid linfast file: {reason}") from error
    return value
