"""The benchmarks' protocols, on made-up folders."""

import importlib.util
from pathlib import Path

import numpy as np
import PIL.Image
from pictures import texture

import jp2sieve as js

_spec = importlib.util.spec_from_file_location(
    "protocols", Path(__file__).parent.parent / "benchmarks" / "datasets.py"
)
datasets = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(datasets)


def write(path, kind, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(texture(kind, seed, 32)).save(path)


def folds_of(name, root):
    load, protocol, _ = datasets.PROTOCOLS[name]
    data = load(root)
    return data, protocol(data)


def test_zubud_trains_on_five_views_and_tests_the_queries(tmp_path):
    for building, view in np.ndindex(3, 5):
        write(
            tmp_path / f"zubud/png-ZuBuD/object{building + 1:04}.view{view + 1:02}.png",
            building,
            view,
        )
    for query, building in enumerate([2, 0], 1):
        write(tmp_path / f"zubud/qimage/qimg{query:04}.JPG", building, 9)
    (tmp_path / "zubud/zubud_groundtruth.txt").write_text("TEST\tTRAIN\n001\t003\n002\t001\n")
    data, [(train, test)] = folds_of("ZuBuD", tmp_path)
    assert (len(train), list(data.labels[test])) == (15, ["3", "1"])
    assert set(data.labels[train]) == {"1", "2", "3"}
    info = js.open(data.encoded(indices=test)[0]).info
    assert (info.wavelet, info.levels, info.block_size) == ("5/3", 3, (32, 32))


def test_caltech_256_trains_on_30_and_tests_at_most_50(tmp_path):
    for kind, (folder, count) in enumerate({"001.a": 90, "002.b": 41, "257.clutter": 35}.items()):
        for i in range(count):
            write(tmp_path / f"256_ObjectCategories/{folder}/{folder[:3]}_{i:04}.jpg", kind, i)
    data, [(train, test)] = folds_of("Caltech-256", tmp_path)
    assert list(np.unique(data.labels[train], return_counts=True)[1]) == [30, 30]
    assert list(np.unique(data.labels[test], return_counts=True)[1]) == [50, 11]
    assert not set(train) & set(test)
