"""Pictures that the tests make for themselves."""

import numpy as np
from scipy import ndimage


def picture(height, width, channels=1, seed=0, dtype=np.uint8, bits=None):
    """Smooth shapes, edges and noise, so that every bit-plane and coding pass has work to do."""
    rng = np.random.default_rng(seed)
    smooth = ndimage.gaussian_filter(rng.normal(size=(height, width, channels)), (3, 3, 0))
    smooth /= max(smooth.std(), 1e-9)
    noise = rng.normal(size=smooth.shape) * np.linspace(0, 0.08, width)[:, None]
    unit = np.clip(0.45 + 0.15 * smooth + 0.25 * (smooth > 0.7) + noise, 0, 1)
    levels = 2 ** (bits or 8 * np.dtype(dtype).itemsize)
    values = np.round(unit * (levels - 1)) - (levels // 2 if np.dtype(dtype).kind == "i" else 0)
    return (values[..., 0] if channels == 1 else values).astype(dtype)


def texture(kind, seed, size=64, channels=1):
    """Noise whose grain and contrast depend on `kind` (0 to 3)."""
    rng = np.random.default_rng([kind, seed])
    grain, contrast = [((0.5, 0.5), 12), ((1, 1), 45), ((0.4, 3), 40), ((2.5, 2.5), 25)][kind]
    noise = ndimage.gaussian_filter(rng.normal(size=(size, size, channels)), (*grain, 0))
    values = rng.uniform(100, 150) + contrast * rng.uniform(0.9, 1.1) * noise / noise.std()
    return np.clip(values, 0, 255).astype(np.uint8).squeeze()


def textures(kinds, count, first_seed=0, **options):
    """(`count` pictures of each kind, their kinds)."""
    pairs = [(kind, first_seed + i) for kind in kinds for i in range(count)]
    return [texture(*pair, **options) for pair in pairs], np.array([kind for kind, _ in pairs])
