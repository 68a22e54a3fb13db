import csv
import json
from pathlib import Path

import numpy as np
import pytest
from made_up_scenes import LAYOUT, mosaic, painted, product, reflectances

import jp2sieve as js

NAMES = np.array(["=fine", "rough", "streaky"])


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scene.jp2").write_bytes(js.encode(mosaic()))


def labels_in(text):
    return [row["label"].lstrip("'") for row in csv.DictReader(text.splitlines())]


def test_train_on_boxes_and_scan(run):
    rows = [
        f"scene.jp2;{64 * x};{64 * y};64;64;{NAMES[kind]}"
        for (y, x), kind in np.ndenumerate(LAYOUT)
    ]
    Path("boxes.csv").write_text("\n".join(["file;x;y;width;height;class", *rows]))
    assert "42 windows of 3 classes" in run("train", "boxes.csv", "-o", "model")[1]
    assert "with --regions" in run("train", "scene.jp2", "-o", "other")[2][0]
    status, out, _ = run("scan", "model", "scene.jp2")
    assert (status, labels_in(out)) == (0, NAMES[LAYOUT].ravel().tolist())
    assert ",'=fine," in out
    for _ in range(2):
        outputs = "-o", "map.png", "-o", "map.npy"
        status, out, _ = run("scan", "model", "scene.jp2", "--step", "32x64", *outputs)
        assert (status, np.load("map.npy").shape) == (0, (6, 14, 3))
    assert out.startswith("14 x 6 windows of 64 x 64 pixels")
    for arguments, cause in [
        (["scene.jp2", "-o", "scene.jp2"], "suffixes"),
        (["scene.jp2", "-o", "a.csv", "-o", "a.csv"], "named twice"),
        (["scene.jp2", "--window", "big"], "give pixels"),
        (["scene.jp2", "--mask", "absent.png"], "absent.png"),
        (["scene.jp2", "scene.jp2"], "give one image"),
        (["a=scene.jp2", "b=scene.jp2"], "takes channels without names"),
    ]:
        status, _, errors = run("scan", "model", *arguments)
        assert status != 0
        assert cause in " ".join(errors)


def test_train_on_a_product_and_its_mask(run):
    is_water = painted()[::64, ::64][:4, :4] == 2
    product(Path("a.SAFE"), reflectances(is_water))
    Path("mask.jp2").write_bytes(js.encode(np.kron(is_water, np.ones((24, 24), np.uint8))))
    options = "--window 48 --class 0=land --class 1=water --bands B03,B11 --method classifier"
    assert run("train", "a.SAFE", "--regions", "mask.jp2", "-o", "model", *options.split())[0] == 0
    assert (
        labels_in(run("scan", "model", "a.SAFE")[1])
        == np.where(is_water, "water", "land").ravel().tolist()
    )
    assert "pixel size  10 m\n  bands       B01, B03" in run("info", "a.SAFE")[1]
    assert json.loads(run("info", "--json", "a.SAFE")[1])["pixel_size"] == [10, 10]


def test_tissue(run):
    pixels = np.full((64, 128, 3), 240, np.uint8)
    pixels[:, 70:, 1] = 150
    Path("slide.jp2").write_bytes(js.encode(pixels))
    assert labels_in(run("tissue", "slide.jp2", "--window", "64")[1]) == ["glass", "tissue"]
