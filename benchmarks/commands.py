"""The commands that `everywhere.py` times, each as a process with one thread."""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import calls
import inputs
from common import print_table

import jp2sieve as js

# A child's peak memory starts from its parent's, so a small process stands between.
_STOPWATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""
_DECODE = """
import sys, imagecodecs
for path in sys.argv[1:]:
    imagecodecs.jpeg2k_decode(open(path, "rb").read(), numthreads=1)
"""
_PREDICT = """
import sys, jp2sieve as js
js.load(sys.argv[1]).set_params(n_jobs=1).predict(js.find(sys.argv[2]))
"""


def python(code, *arguments):
    return [sys.executable, "-c", code, *arguments]


def jp2sieve(*arguments):
    return [sys.executable, "-m", "jp2sieve", *arguments]


def _run(command):
    """(seconds, peak MB), in a fresh folder."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            python(_STOPWATCH, *command),
            cwd=folder,
            env=environment,
            capture_output=True,
            text=True,
        )
    if done.returncode:
        raise RuntimeError(done.stderr)
    return tuple(map(float, done.stdout.split()))


def _compare(rows, rounds):
    """`rows` has (our command's name, the command, the peer's name, its command)."""
    distinct = {tuple(command): [] for row in rows for command in row[1::2]}
    for _ in range(rounds):
        for command, runs in distinct.items():
            runs.append(_run(command))
    table = []
    for name, ours, peer, theirs in rows:
        (time, memory), (peer_time, peer_memory) = (min(distinct[tuple(c)]) for c in (ours, theirs))
        ratio, memories = f"{peer_time / time:.2f}x", f"{memory:.0f} / {peer_memory:.0f}"
        table.append([f"`{name}`", f"{time:.2f}", peer, ratio, memories])
    print_table(["command", "seconds", "peer", "ratio", "MB: ours / the peer"], table)


def start(options):
    compileall.compile_dir(Path(js.__file__).parent, quiet=1)  # as installing it would
    root = options.data.resolve()
    photographs, model = inputs.thousand_photographs(root), calls.model_path(root, "Cascade")
    folder, sklearn = photographs[0].parent, ("`import sklearn`", python("import sklearn"))
    _compare(
        [
            ("--help", jp2sieve("--help"), *sklearn),
            ("info FILE", jp2sieve("info", photographs[0]), *sklearn),
            (
                "classify, 1,000 photographs",
                jp2sieve("classify", model, folder, "-j1", "-o", "labels.csv"),
                "`predict`, with its imports",
                python(_PREDICT, model, folder),
            ),
        ],
        options.rounds,
    )


def commands(options):
    """On 200 photographs. The peer is a script that only decodes the same files."""
    root = options.data.resolve()
    photographs, mosaic = inputs.thousand_photographs(root)[:200], inputs.photograph_mosaic(root)
    cascade, annotator = (calls.model_path(root, name) for name in ("Cascade", "Annotator"))
    with tempfile.TemporaryDirectory() as scratch:
        labelled, index = Path(scratch) / "labelled", Path(scratch) / "index"
        for path, label in zip(*calls.examples(root), strict=True):
            (labelled / str(label)).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, labelled / str(label))
        examples = sorted(labelled.glob("*/*"))
        _run(jp2sieve("index", *photographs, "-o", index))
        jobs = {
            "check": (photographs, *photographs),
            "check --decode": (photographs, "--decode", *photographs),
            "classify": (photographs, cascade, *photographs),
            "annotate": (photographs, annotator, *photographs),
            "index": (photographs, *photographs, "-o", "index"),
            "similar": (photographs, index, *photographs),
            "duplicates": (photographs, *photographs),
            "survey": (photographs, *photographs),
            "train, 40 photographs": (examples, labelled, "-o", "model"),
            "evaluate MODEL, the same": (examples, cascade, labelled),
            "convert, 4 photographs": (examples[:4], *examples[:4], "-o", "out"),
            "scan, a mosaic of 36": ([mosaic], cascade, mosaic, "-o", "map.npy"),
            "tissue, the same": ([mosaic], mosaic, "-o", "map.npy"),
        }
        rows = [
            (
                name,
                jp2sieve(name.split()[0].rstrip(","), *arguments, "-j1"),
                "decoding",
                python(_DECODE, *files),
            )
            for name, (files, *arguments) in jobs.items()
        ]
        drawing = jp2sieve("contours", examples[0], "-o", "contours.png")
        rows.append(("contours, a photograph", drawing, "decoding", python(_DECODE, examples[0])))
        _compare(rows, options.rounds)
