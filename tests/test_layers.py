"""Dependencies run one way, in the order that the architecture guide gives."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
GUIDE = (ROOT / "docs" / "architecture.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("top", "use"),
    [("cpp", r'^#include "(\w+)/'), ("python/linfast", r"^from linfast\.(\w+)\.")],
)
def test_a_folder_uses_only_those_before_it(top, use):
    order = re.findall(r"`(\w+)`", re.search(rf"^- `{top}/`:(.*?)[;.]$", GUIDE, re.S | re.M)[1])
    files = [path for path in (ROOT / top).glob("*/*.*") if path.suffix in (".py", ".cpp", ".hpp")]
    assert {path.parent.name for path in files} == set(order)
    for path in files:
        allowed = order[: order.index(path.parent.name) + 1]
        assert set(re.findall(use, path.read_text("utf-8"), re.M)) <= set(allowed), path
