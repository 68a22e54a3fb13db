"""Seeded damage to files. As a script: `damage.py COUNT FILE...` reads that many damaged copies."""

import resource
import sys
import time
from pathlib import Path

import numpy as np

import jp2sieve as js


def damaged(data, rng):
    """Cut off, or with a few bytes changed; often among the headers."""
    if rng.random() < 0.25:
        return data[: rng.integers(len(data))]
    changed = bytearray(data)
    end = len(data) if rng.random() < 0.4 else min(len(data), data.find(b"\xff\x93") + 40)
    for at in rng.integers(end, size=rng.integers(1, 5)):
        changed[at] = rng.choice(
            [0, 1, 0x7F, 0xFF, rng.integers(256), changed[at] ^ 1 << rng.integers(8)]
        )
    return bytes(changed)


def read_every_way(data, allow_truncated):
    image = js.open(data, allow_truncated)
    info = image.info
    volume = js.IntegralVolume(image).refine(js.FULL)
    whole = [[0, 0, info.height, info.width]]
    assert 0 <= volume.significant_fraction(whole, info.levels, (-60, 99)) <= 1
    assert volume.bytes_per_coefficient(whole, 0) >= 0
    image.pixels()
    image.coefficients(info.components - 1, reduce=info.levels // 2)
    image.check()


def main(count, paths):
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    files, slowest, refused = [Path(path).read_bytes() for path in paths], 0.0, 0
    for seed in range(count):
        data = damaged(files[seed % len(files)], np.random.default_rng(seed))
        start = time.process_time()
        try:
            read_every_way(data, allow_truncated=seed % 3 == 0)
        except js.Error:
            refused += 1
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
        slowest = max(slowest, time.process_time() - start)
    print(f"{count} read, {refused} refused, slowest {slowest:.2f} s")
    return slowest < 2


if __name__ == "__main__":
    sys.exit(not main(int(sys.argv[1]), sys.argv[2:]))
