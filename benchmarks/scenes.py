"""Made-up photographs for tuning retrieval: four views of each object, on a few shared floors.

Objects come from COIL-100, and flat ones from Caltech-101. Floors are tinted UIUC textures. Views
differ in pose, roll, distance, exposure and white balance.
"""

import datasets
import numpy as np
import PIL.Image
import PIL.ImageFilter
from scipy import ndimage

VIEWS = 4
SIZE = (320, 240)
_STAGE = 512


def _floor(textures, rng):
    grey = np.asarray(PIL.Image.open(rng.choice(textures.paths)).convert("L").resize((_STAGE,) * 2))
    pattern = 1 + rng.choice([0.03, 0.08, 0.2]) * (grey - grey.mean()) / grey.std()
    tint = rng.uniform(70, 190) * np.exp(rng.normal([0.1, 0, -0.1], 0.12))
    return PIL.Image.fromarray(np.clip(pattern[..., None] * tint, 0, 255).astype(np.uint8))


def _solid(objects, number, pose):
    picture = PIL.Image.open(objects.root / "coil-100" / f"obj{number}__{pose % 72 * 5}.png")
    mask = ndimage.binary_fill_holes(np.asarray(picture).max(axis=2) > 45)
    picture.putalpha(PIL.Image.fromarray(mask * np.uint8(255)))
    return picture


def _view(floor, thing, rng):
    stage = floor.copy()
    thing = thing.resize([side * 200 // max(thing.size) for side in thing.size], PIL.Image.BICUBIC)
    stage.paste(thing, ((_STAGE - thing.width) // 2, (_STAGE - thing.height) // 2), thing)
    roll = rng.normal(0, 0.3) if rng.random() < 0.5 else rng.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(roll), -np.sin(roll)], [np.sin(roll), np.cos(roll)]])
    matrix = turn * np.exp(rng.normal(0, 0.15)) * [1, rng.uniform(1, 1.35)] * 0.85
    offset = _STAGE / 2 + rng.normal(0, 12, 2) - matrix @ SIZE / 2
    affine = np.column_stack([matrix, offset]).ravel()
    fill = floor.resize((1, 1), PIL.Image.BOX).getpixel((0, 0))
    seen = stage.transform(SIZE, PIL.Image.AFFINE, affine, PIL.Image.BILINEAR, fillcolor=fill)
    seen = np.asarray(seen.filter(PIL.ImageFilter.GaussianBlur(rng.uniform(0, 0.9))), np.float32)
    y, x = np.ogrid[-1 : 1 : SIZE[1] * 1j, -1 : 1 : SIZE[0] * 1j]
    light = np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.1) * x + rng.normal(0, 0.1) * y)
    seen = seen * light[..., None] * np.exp(rng.normal(0, 0.025, 3)) + rng.normal(0, 3)
    return np.clip(seen + rng.normal(0, 2, seen.shape), 0, 255).astype(np.uint8)


def scenes(root, n_objects, seed=0):
    """`VIEWS` arrays in a row for each object."""
    rng = np.random.default_rng(seed)
    textures, solids, flats = datasets.uiuc(root), datasets.coil100(root), datasets.caltech101(root)
    floors = [_floor(textures, rng) for _ in range(12)]
    for number in range(n_objects):
        floor, pose = floors[rng.integers(len(floors))], rng.integers(72)
        flat = PIL.Image.open(rng.choice(flats.paths)).convert("RGBA")
        is_solid = number % 3 == 0 and number < 300
        for view in range(VIEWS):
            thing = _solid(solids, number // 3 + 1, pose + 5 * view) if is_solid else flat
            yield _view(floor, thing, rng)
