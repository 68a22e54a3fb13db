"""Made-up 16-bit scenes: mosaics of 256-pixel pictures, of which one in twenty is the target."""

import struct
import subprocess
import tempfile
from pathlib import Path

import datasets
import numpy as np
import PIL.Image
from scipy import ndimage

import jp2sieve as js

SIDE, WINDOW, TARGET_SHARE = 10_980, 256, 0.05
LAYOUTS = {"1,024-pixel tiles": ["-t", "1024,1024"], "one tile": []}


class Grain:
    """Filtered noise on a slope. The target is a little streakier than any of the ground."""

    name = "grain"

    def __init__(self, root):
        pass

    def picture(self, is_target, is_test, rng):
        grain = rng.uniform(0.8, 2.5)
        stretch = rng.uniform(1.6, 2.2) if is_target else rng.uniform(0.8, 1.25)
        noise = rng.standard_normal((WINDOW, WINDOW), np.float32)
        noise = ndimage.gaussian_filter(noise, (grain, grain * stretch))
        ground = rng.uniform(1500, 2500) + rng.uniform(-1, 1) * np.arange(WINDOW)
        return ground + rng.uniform(150, 400) * noise / noise.std()


class Textures:
    """Parts of the UIUC photographs. Tests get 10 photographs of a class, and training the rest."""

    name, target = "UIUC", "T25"

    def __init__(self, root):
        self.data = datasets.uiuc(root)

    def picture(self, is_target, is_test, rng):
        data = self.data
        suits = ((data.labels == self.target) == is_target) & ((data.members > 30) == is_test)
        photograph = np.asarray(PIL.Image.open(data.paths[rng.choice(np.flatnonzero(suits))]))
        top, left = rng.integers(np.array(photograph.shape) - WINDOW + 1)
        return 500 + 12.0 * photograph[top : top + WINDOW, left : left + WINDOW]


def _sensed(content, is_target, is_test, rng):
    noise = 8 * rng.standard_normal((WINDOW, WINDOW), np.float32)
    return (content.picture(is_target, is_test, rng) + noise).clip(1, 65535).astype(np.uint16)


def training_files(content, count=600):
    """(separate small files, whether each shows the target)."""
    rng, y = np.random.default_rng(1), np.arange(count) < count // 5
    options = {"block_size": 64, "resolutions": 5}
    return [js.encode(_sensed(content, target, False, rng), **options) for target in y], y


def truth(side):
    count = -(-side // WINDOW)
    return np.random.default_rng(2).random((count, count)) < TARGET_SHARE


def scene(content, root, layout, side=SIDE):
    """The path of the lossless file, coded as Sentinel-2 bands are: 64 x 64 blocks, 4 levels."""
    path = root / "encoded/scenes" / f"{content.name}-{side}-{len(LAYOUTS[layout])}.jp2"
    if path.exists():
        return path
    rng = np.random.default_rng(3)
    pixels = np.block([[_sensed(content, t, True, rng) for t in row] for row in truth(side)])
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        raw, coded = Path(folder, "in.rawl"), Path(folder, "out.jp2")
        pixels[:side, :side].astype("<u2").tofile(raw)
        options = ["-F", f"{side},{side},1,16,u", "-n", "5", *LAYOUTS[layout]]
        subprocess.run(
            ["opj_compress", "-i", raw, "-o", coded, *options], check=True, capture_output=True
        )
        coded.replace(path)
    return path


def repeated(scene, count=34, side=1024):
    """A codestream of `count` x `count` tiles, made of the tiled scene's whole ones."""
    path = scene.with_name(f"{scene.stem}-repeated.j2k")
    if path.exists():
        return path
    data, across = scene.read_bytes(), -(-SIDE // side)
    start = data.index(b"\xff\x4f\xff\x51")
    at = data.index(b"\xff\x90\0\x0a", start)
    head, tiles = bytearray(data[start:at]), []
    while data[at : at + 2] == b"\xff\x90":
        tiles.append(data[at : (at := at + int.from_bytes(data[at + 6 : at + 10]))])
    struct.pack_into(">II", head, 8, count * side, count * side)
    with path.with_suffix(".partial").open("wb") as file:
        file.write(head)
        for number, (row, column) in enumerate(np.ndindex(count, count)):
            tile = tiles[row % (across - 1) * across + column % (across - 1)]
            file.write(tile[:4] + number.to_bytes(2) + tile[6:])
        file.write(b"\xff\xd9")
    return path.with_suffix(".partial").replace(path)
