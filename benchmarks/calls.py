"""The public calls that `everywhere.py` times beside a peer, on one thread."""

import tempfile
from functools import partial
from pathlib import Path

import decoders
import imagecodecs
import inputs
import joblib
import numpy as np
import peers
from common import decode_with_openjpeg, drain, peak_megabytes, print_table, side_by_side
from sklearn.base import clone

import jp2sieve as js

N_TRAINING = 40
REGION = (1500, 1500, 2012, 2012)


def examples(root):
    """Photographs of ten objects, and their labels."""
    return inputs.thousand_photographs(root)[:N_TRAINING], np.arange(N_TRAINING) // 4


def _unfitted():
    return {
        "WaveletFeatures": js.WaveletFeatures(),
        "WaveletClassifier": js.WaveletClassifier(),
        "Cascade": js.Cascade(),
        "SubwindowTrees": js.SubwindowTrees(n_train_windows=10_000, random_state=0),
        "Annotator": js.Annotator(),
    }


def _fit(name, files, labels):
    targets = np.eye(labels.max() + 1, dtype=int)[labels] if name == "Annotator" else labels
    return clone(_unfitted()[name]).fit(files, targets)


def model_path(root, name):
    """Of a model that is fitted on the examples when it is first asked for."""
    path = root / "encoded" / "everywhere" / f"{name}.model"
    if not path.exists():
        js.save(_fit(name, *examples(root)), path)
    return path


def models(root):
    return {name: js.load(model_path(root, name)) for name in _unfitted()}


def compare(rows, rounds):
    """`rows` has (our call, its job, the peer, its job). A peer's job may recur."""
    jobs = {job: job for row in rows for job in row[1::2]}
    memory = {job: peak_megabytes(job) for job in jobs}
    best = side_by_side(jobs, rounds)
    table = [
        [
            name,
            f"{1000 * best[ours]:.4g}",
            peer,
            f"{best[theirs] / best[ours]:.1f}x",
            f"{memory[ours]:.0f} / {memory[theirs]:.0f}",
        ]
        for name, ours, peer, theirs in rows
    ]
    print_table(["call", "ms", "peer", "ratio", "MB: ours / the peer"], table)


def _each(function, items):
    return lambda: drain(map(function, items))


def images(options):
    made_up = inputs.made_up(options.data)
    tiles, photographs = made_up["64-pixel tiles, lossy"], made_up["photographs, lossy"]
    band = made_up["satellite band, 16 bits, lossy"].paths[0]
    files, array = photographs.files, js.open(photographs.files[0]).pixels()
    ht = [imagecodecs.htj2k_encode(js.open(file).pixels(), reversible=True) for file in files]
    windows = np.hstack(np.sort(np.random.default_rng(0).integers(480, size=(2, 10**5, 2)), 0))
    volume, integral = js.IntegralVolume(files[0], js.FULL), array[..., 0].cumsum(0).cumsum(1)
    top, left, bottom, right = windows.T

    def on_photographs(name, function):
        return f"{name}, 12 photographs", _each(function, files), "OpenJPEG's decode", decode

    def sum_windows():
        sums = integral[bottom, right] - integral[top, right] - integral[bottom, left]
        return (sums + integral[top, left]) / np.maximum((bottom - top) * (right - left), 1)

    decode = partial(decode_with_openjpeg, files)
    rows = [
        (
            "`open(path).info`, 500 tiles",
            _each(lambda path: js.open(path).info, tiles.paths),
            "OpenJPEG's header",
            _each(partial(decoders.openjpeg, decode=False), tiles.paths),
        ),
        (
            "`find`, 500 files",
            partial(js.find, tiles.paths[0].parent),
            "`Path.rglob`",
            lambda: sorted(tiles.paths[0].parent.rglob("*")),
        ),
        on_photographs("`component`", lambda file: js.open(file).component(0)),
        on_photographs("`coefficients`", lambda file: js.open(file).coefficients(0)),
        on_photographs("`check`", lambda file: js.open(file).check()),
        on_photographs("`check(decode=True)`", lambda file: js.open(file).check(True)),
        on_photographs("`IntegralVolume`, headers", js.IntegralVolume),
        on_photographs("`IntegralVolume`, 3 planes", partial(js.IntegralVolume, depth=js.Depth())),
        on_photographs("`IntegralVolume`, all", partial(js.IntegralVolume, depth=js.FULL)),
        (
            "`significant_fraction`, 100,000 windows",
            partial(volume.significant_fraction, windows, 5, (4, 6)),
            "a NumPy integral image",
            sum_windows,
        ),
        (
            "`pixels(region=...)`, 512 x 512 of a band",
            lambda: js.open(band).pixels(region=REGION),
            "OpenJPEG, the same",
            partial(decoders.openjpeg, band, region=REGION),
        ),
        (
            "`stack(...).pixels(2)`, 2 bands",
            lambda: js.stack({"a": band, "b": band}).pixels(2),
            "OpenJPEG, the same",
            _each(partial(decoders.openjpeg, reduce=2), [band, band]),
        ),
        (
            "`pixels()`, 12 HTJ2K photographs",
            _each(lambda file: js.open(file).pixels(), ht),
            imagecodecs.htj2k_version(),
            _each(imagecodecs.htj2k_decode, ht),
        ),
        (
            "`encode`, a photograph",
            partial(js.encode, array, **inputs.USUAL),
            "OpenJPEG, which it calls",
            partial(imagecodecs.jpeg2k_encode, array, reversible=True, numthreads=1),
        ),
    ]
    compare(rows, options.rounds)


def estimators(options):
    """Any pipeline on pixels takes at least the decode, so that is the peer of most."""
    paths, labels = examples(options.data)
    files = [path.read_bytes() for path in paths]
    unseen = [path.read_bytes() for path in inputs.thousand_photographs(options.data)[-N_TRAINING:]]
    fitted, index = models(options.data), js.Index().fit(files)
    cascade, slide = fitted["Cascade"], inputs.photograph_mosaic(options.data)

    def fit_on_pixels():
        return peers.svm(np.array([peers.lbp_and_colour(file, 2) for file in files]), labels)

    pipeline, decode = fit_on_pixels(), partial(decode_with_openjpeg, unseen)
    jobs = {
        "`WaveletFeatures.transform`": fitted.pop("WaveletFeatures").transform,
        **{f"`{name}.predict`": model.predict for name, model in fitted.items()},
        "`Index.fit`": js.Index().fit,
        "`Index.kneighbors`": index.kneighbors,
        "`duplicates`": js.duplicates,
        "`survey`": js.survey,
    }
    rows = [(name, partial(job, unseen), "OpenJPEG's decode", decode) for name, job in jobs.items()]
    rows += [
        (f"`{name}.fit`", partial(_fit, name, files, labels), "LBP and an SVM", fit_on_pixels)
        for name in fitted
    ]
    decode_slide = partial(decoders.openjpeg, slide)
    rows += [
        (name, job, "OpenJPEG's decode", decode_slide)
        for name, job in {
            "`scan`, a mosaic of 36": partial(js.scan, cascade, slide),
            "`find_tissue`, the same": partial(js.find_tissue, slide),
        }.items()
    ]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model"
        ours = lambda: (js.save(cascade, path), js.load(path))  # noqa: E731
        theirs = lambda: (joblib.dump(pipeline, path), joblib.load(path))  # noqa: E731
        compare([*rows, ("`save` and `load`", ours, "joblib, the SVM", theirs)], options.rounds)
