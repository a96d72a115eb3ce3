"""The API reference matches the code, and the calls that the migration guide pairs agree."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import linfast as lf
from linfast import sklearn as estimators
from linfast._results.hypotheses import WaldTest
from linfast._results.penalised import PenaltyPath
from linfast._results.selected import SelectionPath

DOCS = Path(__file__).parent.parent / "docs"
REFERENCE, GUIDE = ((DOCS / page).read_text("utf-8") for page in ("api.md", "migrating.md"))
PUBLIC = {name: getattr(lf, name) for name in lf.__all__}
CLASSES = [
    *(found for found in PUBLIC.values() if inspect.isclass(found)),
    *(WaldTest, PenaltyPath, SelectionPath),
]
PAIRS = re.findall(r"^\| `(.+?)` \| `(lf\..+?)` \|", GUIDE, re.MULTILINE)


def entries(text):
    """Each name in the first column of a table, with its parameters if it has a signature."""
    cells = " ".join(re.findall(r"^\| (.*?) \|", text, re.MULTILINE))
    return {match[1]: match[2] for match in re.finditer(r"`(?:lf\.)?(\w+)(?:\((.*?)\))?`", cells)}


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [(p.name, p.kind, p.default) for p in found if p.name != "self"]


def assert_signature(text, function):
    assert text is not None, function
    assert parameters(eval(f"lambda {text}: None")) == parameters(function)


def test_every_public_name_is_on_the_page():
    assert set(re.findall(r"`lf\.(\w+)", REFERENCE)) == set(PUBLIC)


def test_every_estimator_is_on_the_page():
    sentence = re.search(r"\(sklearn\.md\) has (.*?), with", REFERENCE, re.DOTALL)[1]
    assert set(re.findall(r"`(\w+)`", sentence)) == set(estimators.__all__)


def test_the_signatures_of_functions_and_constructors():
    listed = entries(REFERENCE.partition("\n## Results")[0])
    for name, found in PUBLIC.items():
        is_fault = inspect.isclass(found) and issubclass(found, Exception)
        if callable(found) and not is_fault and not name.endswith("Fit"):
            assert_signature(listed[name], found)


@pytest.mark.parametrize(
    "kind",
    [kind for kind in CLASSES if not issubclass(kind, Exception | lf.CSV)],
    ids=lambda kind: kind.__name__,
)
def test_the_members_of_a_class(kind):
    listed = {}
    for owners, table in re.findall(r"^Of (.*?):\n\n(.*?)(?:\n\n|\Z)", REFERENCE, re.S | re.M):
        if kind.__name__ in re.findall(r"(\w+)`", owners):
            listed |= entries(table)

    annotated = {name for base in kind.__mro__ for name in inspect.get_annotations(base)}
    inherited = dir(tuple) if issubclass(kind, tuple) else []
    members = annotated.union(dir(kind)).difference(inherited)
    assert set(listed) == {name for name in members if not name.startswith("_")}
    for name, text in listed.items():
        if inspect.isfunction(member := getattr(kind, name, None)):
            assert_signature(text, member)
        else:
            assert text is None, name


@pytest.fixture(scope="module")
def guide():
    names = {}
    exec(re.search(r"```python\n(.*?)```", GUIDE, re.DOTALL)[1], names)
    return names


def test_every_row_of_the_guide_is_a_pair():
    assert len(PAIRS) == len(re.findall(r"^\| (?!theirs|---)", GUIDE, re.MULTILINE))


@pytest.mark.parametrize(("theirs", "ours"), PAIRS, ids=[ours for _, ours in PAIRS])
def test_a_pair_of_calls_agrees(guide, theirs, ours):
    found, right = np.asarray(eval(ours, guide)), np.asarray(eval(theirs, guide))
    assert found.shape == right.shape
    np.testing.assert_allclose(found, right, rtol=0, atol=1e-5 * np.nanmax(abs(right)))
