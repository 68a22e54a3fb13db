"""HTJ2K copies of UIUC: speed on one thread against OpenJPH's full decode, and errors."""

import ctypes
import subprocess
from functools import partial
from pathlib import Path

import datasets
import imagecodecs
import numpy as np
from common import drain, parser, print_table, side_by_side
from threadpoolctl import threadpool_limits

import jp2sieve as js
from jp2sieve.image.encoder import openjph_resolutions

N_FOLDS = 4


def copies(files, **options):
    pixels = (js.open(file).pixels() for file in files)
    return np.array([imagecodecs.htj2k_encode(p, **options) for p in pixels], object)


def installed_openjph(prefix, folder, samples):
    """(its name, a function that decodes one file into the same array each time)."""
    folder.mkdir(parents=True, exist_ok=True)
    source, target = Path(__file__).with_name("openjph.cpp"), folder.resolve() / "openjph.so"
    command = ["c++", "-std=c++17", "-O3", "-march=native", "-shared", "-fPIC", source]
    paths = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
    subprocess.run([*command, *paths, "-lopenjph", "-o", target], check=True)
    library, version = ctypes.CDLL(target), (ctypes.c_int * 3)()
    library.version(version)
    library.decode.argtypes = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_char_p]
    out = ctypes.create_string_buffer(samples)

    def decode(file):
        library.decode(file, len(file), out)
        return out

    return "OpenJPH " + ".".join(map(str, version)), decode


def classifier(reduce):
    return js.WaveletClassifier(js.Depth(None, reduce))


def speed(data, files, options):
    peers = {f"imagecodecs ({imagecodecs.htj2k_version()})": imagecodecs.htj2k_decode}
    if options.openjph:
        pixels = js.open(files[0]).pixels()
        name, decode = installed_openjph(options.openjph, options.out, pixels.size)
        assert decode(files[0]).raw == pixels.tobytes()
        peers = {name: decode} | peers
    train = data.members % N_FOLDS != 0
    timed = files[data.spread(options.images)]
    jobs = {name: lambda decode=decode: drain(map(decode, timed)) for name, decode in peers.items()}
    jobs["volumes of headers"] = lambda: drain(js.volumes(timed, js.HEADERS))
    for reduce in (2, 1, 0):
        model = classifier(reduce).fit(files[train], data.labels[train])
        jobs[f"`predict`, `reduce={reduce}`"] = partial(model.predict, timed)
    jobs["`pixels()`"] = lambda: drain(js.open(file).pixels() for file in timed)
    jobs["volumes of all planes"] = lambda: drain(js.volumes(timed))
    with threadpool_limits(1):
        times = side_by_side(jobs, rounds=7)
    rows = [
        [job, f"{1000 * time / len(timed):.3f}", *(f"{times[p] / time:.2f}x" for p in peers)]
        for job, time in times.items()
    ]
    print_table(["job", "ms", *(f"against {peer}" for peer in peers)], rows)


def errors(data, classic, files):
    kinds = {
        "classic": classic,
        "HT": files,
        "HT, 5 levels": copies(classic, reversible=True),
        "HT, 9/7": copies(classic, level=0.015),
    }
    models = {"`WaveletClassifier`, `reduce=1`, on HT": (classifier(1), "HT")}
    models |= {f"`Cascade`, on {kind}": (js.Cascade(), kind) for kind in ("classic", "HT")}
    rows = []
    for name, (model, trained_on) in models.items():
        wrong = np.zeros(len(kinds))
        for fold in range(N_FOLDS):
            train, test = datasets.held_out(data.members % N_FOLDS == fold)
            model.fit(kinds[trained_on][train], data.labels[train])
            wrong += [np.sum(model.predict(x[test]) != data.labels[test]) for x in kinds.values()]
        rows.append([name, *(f"{100 * count / len(files):.1f}" for count in wrong)])
    rates = [js.open(classic[0]).pixels().size / np.mean(list(map(len, x))) for x in kinds.values()]
    print_table(["error, %", *map("{} ({:.1f}:1)".format, kinds, rates)], rows)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--images", type=int, default=250, help="to time")
    arguments.add_argument("--openjph", type=Path, help="where a newer OpenJPH is installed")
    arguments.add_argument("--only", choices=["speed", "errors"])
    options = arguments.parse_args()
    data = datasets.uiuc(options.data)
    classic = data.encoded()
    files = copies(classic, reversible=True, resolutions=openjph_resolutions(data.resolutions - 1))
    if options.only != "errors":
        speed(data, files, options)
    if options.only != "speed":
        errors(data, classic, files)


if __name__ == "__main__":
    main()
