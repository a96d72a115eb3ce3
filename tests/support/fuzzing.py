"""Random formulas, and saved files that are damaged but have the right checksum."""

import hashlib
import json
import math
import struct

import numpy as np

ODD_NAMES = ["a b", "a b c", "log(a)", "1", "."]
_NAMES = [*"abkgabk", "`a`", "Q('a b')", *(f"`{name}`" for name in ODD_NAMES)]
_FUNCTIONS = ["log", "np.exp", "abs", "sqrt", "tan", "floor", "I", "sign"]
_OPERATORS = ["+", "-", "*", "/", "//", "%", "**", ">", "==", "<="]
_DEBRIS = [
    *"()[]{}`'\"~|.,:*/^-+=%\\#\n\0 01é",
    *("**99", "**999999999", " in ", "%in%", "``", "1e999", "9" * 400, "None", "lambda:", "()"),
    *("C(", "poly(", "bs(", ", df=", ", 10000000000", ", levels=[", "Treatment(", ", *a", ", **a"),
    *("exit()", "__import__('sys').exit()", "f'{exit()}'", "a.real", "[exit() for _ in a]"),
]


def _expression(random, depth):
    kind = random.randrange(4) if depth else 0
    if kind == 0:
        return random.choice(_NAMES)
    inner = _expression(random, depth - 1)
    if kind == 1:
        return f"{random.choice(_FUNCTIONS)}({inner})"
    other = random.choice(["2", "3", "0.5"]) if kind == 2 else _expression(random, depth - 1)
    return f"({inner} {random.choice(_OPERATORS)} {other})"


def _terms(random, depth):
    if depth and random.random() < 0.6:
        left, right = _terms(random, depth - 1), _terms(random, depth - 1)
        return random.choice(
            ["{} + {}", "({}):({})", "{} * {}", "{} / {}", "{} - {}", "({} + {})**2"]
        ).format(left, right)
    shape = random.choice(
        [
            "",
            "",
            "",
            "I({})",
            "I({})",
            "C({} > 1.5)",
            "C(k // 2)",
            ".",
            "poly({}, 2)",
            "bs({}, df=4)",
        ]
    )
    return shape.format(_expression(random, 2)) or random.choice(_NAMES)


def formula(random):
    """Half are well formed."""
    text = random.choice(["y", "y", "abs(y)", 'Q("y")']) + " ~ " + _terms(random, 2)
    for _ in range(random.choice([0, 0, 0, 1, 2, 4])):
        at = random.randrange(len(text) + 1)
        text = text[:at] + random.choice(["", *_DEBRIS]) + text[at + random.randrange(3) :]
    return text


_VALUES = [
    *(None, True, False, -1, 0, 1, 2, 3, 10**4, 10**9, 2**63, 10**400, 0.5, math.nan, math.inf),
    *("", "a", "g", "exit()", "U1000000000", "O", "\ud800", [], [0], [[]], ["a", "a"], {}),
]
_ENTRIES = {
    "<f8": [0, -1, math.nan, math.inf, -math.inf, 1e308, -1e308, 5e-324, 1e9],
    "<i8": [0, -1, -2, 1, 2, 7, 10**4, 2**23, 2**31, 2**63 - 1, -(2**63)],
    "|b1": [0, 1],
}


def _places(node):
    """Each (container, key) of a JSON tree."""
    for key in range(len(node)) if isinstance(node, list) else node:
        yield node, key
        if isinstance(node[key], list | dict):
            yield from _places(node[key])


def _damage_array(random, entry, arrays):
    values = np.frombuffer(arrays, entry["$array"], math.prod(entry["shape"]), entry["offset"])
    where = (
        random.choice([slice(None), *[random.randrange(len(values))] * 3]) if len(values) else []
    )
    values[where] = random.choice(_ENTRIES[entry["$array"]])


def damaged(random, content):
    """One or two changes to the header or the arrays of a saved file."""
    (length,) = struct.unpack_from("<Q", content, 12)
    original = content[20 : 20 + length]
    header, arrays = json.loads(original), bytearray(content[20 + length : -32])
    known = [node[key] for node, key in _places(json.loads(original))]
    entries = [value for value in known if isinstance(value, dict) and "$array" in value]
    for _ in range(random.choice([1, 1, 2])):
        node, key = random.choice(list(_places(header)))
        kind = random.randrange(8)
        if kind < 2:
            _damage_array(random, random.choice(entries), arrays)
        elif kind == 2:
            del node[key]
        elif kind == 3 and isinstance(node, list):
            node.append(node[key])
        elif kind == 4 and isinstance(node[key], int):
            node[key] += random.choice([-1, 1])
        else:
            node[key] = json.loads(json.dumps(random.choice(random.choice([_VALUES, known]))))
    text = json.dumps(header).encode()
    body = content[:12] + struct.pack("<Q", len(text)) + text + arrays
    return body + hashlib.sha256(body).digest()
