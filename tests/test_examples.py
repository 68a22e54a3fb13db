"""The scripts of the guides run, on their made-up data."""

import re
import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["example"])
    return lambda name: runpy.run_path(str(EXAMPLES / f"{name}.py"))


@pytest.mark.slow
def test_tissue(example):
    passed = example("tissue")["tissue"].passed()
    assert passed[2:4, 2:5].all()
    assert not passed[6:, :7].any()
    assert 30 <= passed.sum() <= 45


@pytest.mark.slow
def test_water(example):
    pytest.importorskip("rasterio")
    names = example("water")
    cells = names["made_up_scene"](2)[1].reshape(24, 16, 24, 16)
    for value, label in names["classes"].items():
        is_pure = (cells == value).all(axis=(1, 3)) & (names["found"].stage >= 0)
        assert (names["found"].labels[is_pure] == label).all()
    assert names["found"].labels[0, 0] is None


@pytest.mark.slow
def test_blank_pages(example, capsys):
    example("blank_pages")
    assert re.findall(r"#(\d)\.jp2 is blank", capsys.readouterr().out) == ["2", "5"]
