"""The examples in the manual run."""

import re
import runpy
import zipfile
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from support.datasets import flights_archive

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_of(page):
    return "\n".join(
        re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    )


@pytest.mark.filterwarnings("ignore::linfast.RankWarning")
@pytest.mark.parametrize("page", list(filter(code_of, PAGES)), ids=lambda page: page.name)
def test_the_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with zipfile.ZipFile(flights_archive()) as archive:
        archive.extract("flights.csv")
    names = {}
    exec(compile(code_of(page), str(page), "exec"), names)
    plt.close("all")
    assert "lf" in names


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([\w./-]+)[)#]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_demo_runs(capsys):
    runpy.run_path(str(ROOT / "examples" / "flights.py"))
    assert "327,346 rows, 9,430 dropped" in capsys.readouterr().out
