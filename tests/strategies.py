"""Random lossless files, with what the oracles need to know about them."""

import io
from dataclasses import dataclass

import numpy as np
import oracles
import PIL.Image
from hypothesis import strategies as st
from pictures import picture

BLOCKS = [(4, 4), (8, 4), (4, 32), (16, 16), (32, 32), (64, 64), (8, 256), (128, 16)]


@dataclass
class Case:
    data: bytes
    pixels: np.ndarray
    levels: int
    offset: tuple
    tile: tuple | None

    def __repr__(self):
        return f"Case({self.pixels.shape}, {self.levels}, {self.offset}, {self.tile})"

    def bands(self, component):
        samples = oracles.coded_components(self.pixels)[component]
        return oracles.analyse(samples, self.levels, self.offset, self.tile)


@st.composite
def cases(draw, longest=150):
    levels = draw(st.integers(0, 4))
    height, width = (draw(st.integers(2**levels, longest)) for _ in range(2))
    channels, dtype = draw(st.sampled_from([(1, np.uint8), (3, np.uint8), (1, np.uint16)]))
    pixels = picture(height, width, channels, draw(st.integers(0, 99)), dtype)
    offset = draw(st.tuples(st.integers(0, 15), st.integers(0, 15)))
    tile = draw(st.none() | st.tuples(st.integers(16, 90), st.integers(16, 90)))
    if dtype == np.uint16 or tile is None:  # Pillow garbles 16-bit tiles
        tile = (offset[0] + height, offset[1] + width)
    file = io.BytesIO()
    PIL.Image.fromarray(pixels).save(
        file,
        "JPEG2000",
        num_resolutions=levels + 1,
        codeblock_size=draw(st.sampled_from(BLOCKS)),
        offset=offset[::-1],
        tile_size=tile[::-1],
        progression=draw(st.sampled_from(["LRCP", "RLCP", "RPCL", "PCRL", "CPRL"])),
        quality_layers=draw(st.sampled_from([None, [20, 5, 0]])),
        mct=int(channels == 3),
    )
    return Case(file.getvalue(), pixels, levels, offset, tile)


def random_windows(height, width, count=40, seed=0):
    """The whole image, an empty window, and random ones."""
    rng = np.random.default_rng(seed)
    rows, columns = (np.sort(rng.integers(0, n + 1, (count, 2))) for n in (height, width))
    drawn = np.column_stack([rows[:, 0], columns[:, 0], rows[:, 1], columns[:, 1]])
    return np.vstack([[0, 0, height, width], [0, 0, 0, 0], drawn])
