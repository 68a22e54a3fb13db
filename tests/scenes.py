"""Made-up photos with known concepts."""

import numpy as np

CONCEPTS = ["disc", "stripes", "red", "blue"]


def scene(seed, size=64):
    """(a picture, which of `CONCEPTS` it has). It is either red or blue."""
    rng = np.random.default_rng(seed)
    has_disc, has_stripes, is_red = (bool(seed >> bit & 1) for bit in range(3))
    y, x = np.mgrid[:size, :size] * 64 / size
    picture = np.ones((size, size, 3)) * ([170, 70, 60] if is_red else [60, 80, 170])
    picture += rng.uniform(-15, 15, 3)
    if has_stripes:
        picture += (50 * (y > 42) * np.sin(x * rng.uniform(0.7, 0.9)))[..., None]
    if has_disc:
        inside = rng.uniform(11, 14) - np.hypot(y - rng.uniform(17, 23), x - rng.uniform(22, 42))
        picture += 70 * np.clip(inside, 0, 1)[..., None]
    picture = np.clip(picture + rng.normal(0, 2, picture.shape), 0, 255).astype(np.uint8)
    return picture, [has_disc, has_stripes, is_red, not is_red]


def scenes(seeds, size=64):
    pictures, marks = zip(*(scene(seed, size) for seed in seeds), strict=True)
    return list(pictures), np.array(marks, int)
