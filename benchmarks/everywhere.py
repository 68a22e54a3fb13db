"""Every public call and command beside its fastest peer, with peak memory. For Linux."""

import contextlib
import shutil
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import calls
import commands
import decoders
import imagecodecs
import inputs
import peers
from common import decode_with_openjpeg, drain, parser, peak_megabytes, print_table, side_by_side
from threadpoolctl import threadpool_limits

import jp2sieve as js


def volumes(files, n_jobs=1):
    drain(js.volumes(files, js.FULL, n_jobs))


def pixels(files, reduce=0, n_jobs=1):
    drain(js.open(file).pixels(reduce, n_jobs=n_jobs) for file in files)


def times(ratio):
    return f"{ratio:.1f}x"


def print_means(ratios):
    """`ratios` has (the input, that of volumes, that of pixels)."""
    kinds = {"lossless": [False], "lossy": [True], "all": [False, True]}
    rows = []
    for name, kind in kinds.items():
        columns = list(zip(*(r[1:] for r in ratios if r[0].is_lossy in kind), strict=True))
        cells = [f"{of(c):.2f}x" for c in columns for of in (geometric_mean, min)]
        rows.append([f"{len(columns[0])} inputs, {name}", *cells])
    print_table(["geometric mean", "volumes", "their worst", "`pixels()`", "its worst"], rows)


def decoding(options):
    """Volumes take an input's files as a batch, and `pixels()` takes them one by one."""
    rows, ratios = [], []
    for name, each in inputs.made_up(options.data).items():
        jobs = [partial(job, each.files) for job in (decode_with_openjpeg, volumes, pixels)]
        peer, *ours = side_by_side(dict(enumerate(jobs)), options.rounds).values()
        has_grok = shutil.which("grk_decompress")
        grok = times(peer / decoders.grok_seconds(each.paths[0].parent)) if has_grok else ""
        ratios.append((each, *(peer / time for time in ours)))
        memory = " / ".join(f"{peak_megabytes(job):.0f}" for job in jobs)
        each_time = f"{1000 * peer / len(each.files):.2f}"
        rows.append([name, each_time, grok, *map(times, ratios[-1][1:]), memory])
    header = ["input", "OpenJPEG, ms", "Grok", "volumes", "`pixels()`"]
    print_table([*header, "MB: OpenJPEG / volumes / `pixels()`"], rows)
    print_means(ratios)


def _full_decode(each):
    """imagecodecs refuses subsampled components and mixed depths."""
    with contextlib.suppress(NotImplementedError):
        decode_with_openjpeg(each.files)
        return partial(decode_with_openjpeg, each.files)
    return partial(decoders.openjpeg, each.paths[0])


def corpus(options):
    rows, ratios = [], []
    for each in inputs.real(options.corpus):
        jobs = [_full_decode(each), partial(volumes, each.files), partial(pixels, each.files)]
        peer, *ours = side_by_side(dict(enumerate(jobs)), options.rounds).values()
        ratios.append((each, *(peer / time for time in ours)))
        rows.append([each.name, f"{1000 * peer:.0f}", *map(times, ratios[-1][1:])])
    print_table(["file", "OpenJPEG, ms", "volumes", "`pixels()`"], rows)
    print_means(ratios)


def _against_pillow(path, reduce):
    jobs = [lambda: peers.decode(path.read_bytes(), reduce), partial(pixels, [path], reduce)]
    peer, ours = side_by_side(dict(enumerate(jobs)), rounds=8).values()
    return peer / ours


def reductions(options):
    """Files of over 100 kB, from their paths, at each `reduce` that OpenJPEG manages."""
    files = [each.paths[0] for each in inputs.made_up(options.data).values()]
    files += [each.paths[0] for each in inputs.real(options.corpus)] if options.corpus else []
    found = {}
    for path in (path for path in files if path.stat().st_size > 100_000):
        for reduce in range(1, js.open(path).info.levels + 1):
            jobs = [partial(decoders.openjpeg, path, reduce), partial(pixels, [path], reduce)]
            with contextlib.suppress(decoders.RefusedError):
                peer, ours = side_by_side(dict(enumerate(jobs)), options.rounds + reduce).values()
                found.setdefault(reduce, {})[path] = peer / ours
    rows = []
    for reduce, ratios in found.items():
        worst, slower = min(ratios, key=ratios.get), [path for path in ratios if ratios[path] < 1]
        mean = times(geometric_mean(ratios.values()))
        pillow = min((_against_pillow(path, reduce) for path in slower), default=None)
        cells = [
            f"{ratios[worst]:.2f}x",
            worst.name,
            len(slower),
            f"{pillow:.2f}x" if slower else "",
        ]
        rows.append([reduce, len(ratios), mean, *cells])
    header = ["`reduce`", "files", "geometric mean", "worst", "which is", "slower"]
    print_table([*header, "their worst against Pillow"], rows)


def threads(options):
    made_up, jobs = inputs.made_up(options.data), {}
    model = calls.models(options.data)["WaveletClassifier"]
    photographs = inputs.thousand_photographs(options.data)[:200]
    jobs["`predict`, 200 photographs"] = lambda n: model.set_params(n_jobs=n).predict(photographs)
    for name, each in made_up.items():
        if len(each.files) > 1:
            jobs[f"volumes, {8 * len(each.files)} {name}"] = partial(volumes, 8 * each.files)
        else:
            jobs[f"volumes, one {name}"] = partial(volumes, each.files)
            jobs[f"`pixels()`, one {name}"] = partial(pixels, each.files, 0)
    band = made_up["satellite band, 16 bits, lossy"].files[0]
    jobs["OpenJPEG, the last"] = lambda n: imagecodecs.jpeg2k_decode(band, numthreads=n)
    rows = []
    for name, job in jobs.items():
        one, two = side_by_side({n: partial(job, n) for n in (1, 2)}, options.rounds).values()
        rows.append([name, f"{1000 * one:.0f}", f"{one / two:.2f}x"])
    print_table(["job", "one thread, ms", "two threads"], rows)


SECTIONS = {
    section.__name__: section
    for section in (
        decoding,
        corpus,
        reductions,
        threads,
        calls.images,
        calls.estimators,
        commands.start,
        commands.commands,
    )
}


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--corpus", type=Path, help="a folder of real files")
    arguments.add_argument("--only", choices=SECTIONS, action="append", help="a section to run")
    arguments.add_argument("--rounds", type=int, default=3, help="the best of these counts")
    options = arguments.parse_args()
    if "corpus" in (options.only or ()) and not options.corpus:
        arguments.error("that section needs --corpus")
    for name in options.only or [name for name in SECTIONS if name != "corpus" or options.corpus]:
        print(f"### {name}\n", flush=True)
        with threadpool_limits(1):
            SECTIONS[name](options)


if __name__ == "__main__":
    main()
