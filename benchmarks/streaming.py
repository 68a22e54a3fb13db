"""The peak memory of commands on one folder of many small files."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import print_table

import jp2sieve as js

SIDE = 32
MEASURING = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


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


def peak(*arguments):
    """In MB. A child starts with its parent's peak, so a small process in between starts it."""
    command = [sys.executable, "-c", MEASURING, sys.executable, "-m", "jp2sieve", *arguments]
    return int(subprocess.run(command, check=True, capture_output=True).stdout) / 1000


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
            few, many = (peak(*command, f, "-o", Path(scratch, "out.csv")) for f in folders)
            rows.append([command[0], f"{few:.0f}", f"{many:.0f}", f"{many / few:.2f}"])
    counts = (f"MB, {count:,} files" for count in (options.files, 10 * options.files))
    print_table(["command", *counts, "ratio"], rows)


if __name__ == "__main__":
    main()
