"""The peak memory and the time of commands on one folder of many small files."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import print_table

import jp2sieve as js

SIDE = 32


def streams(count):
    rng = np.random.default_rng(0)
    noise = (rng.normal(128, 5 + 30 * (number % 2), (SIDE, SIDE)) for number in range(count))
    return [js.encode(pixels.clip(0, 255).astype(np.uint8), resolutions=3) for pixels in noise]


def fill(folder, count, files):
    if not folder.exists():
        folder.mkdir()
        for number in range(count):
            (folder / f"scan-{number:08}.jp2").write_bytes(files[number % len(files)])
    return folder


def peak_and_time(*arguments):
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", "jp2sieve", *arguments]) as child:
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return usage.ru_maxrss / 1000, time.perf_counter() - start


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--files", type=int, default=20_000, help="and ten times as many")
    arguments.add_argument("--cache", type=Path, help="keeps the files")
    options, files, rows = arguments.parse_args(), streams(100), []
    with tempfile.TemporaryDirectory() as scratch:
        root, model = options.cache or Path(scratch), Path(scratch, "model")
        js.save(js.Cascade().fit(files, np.arange(100) % 2), model)
        folders = [fill(root / str(n), n, files) for n in (options.files, 10 * options.files)]
        for command in (["classify", model], ["check"]):
            few, many = (peak_and_time(*command, f, "-o", Path(scratch, "out.csv")) for f in folders)
            peaks = f"{few[0]:.0f}", f"{many[0]:.0f}", f"{many[0] / few[0]:.2f}"
            rows.append([command[0], *peaks, f"{few[1]:.1f}", f"{many[1]:.1f}"])
    counts = [f"{options.files:,}", f"{10 * options.files:,}"]
    header = [*(f"MB, {n} files" for n in counts), "ratio", *(f"s, {n}" for n in counts)]
    print_table(["command", *header], rows)


if __name__ == "__main__":
    main()
