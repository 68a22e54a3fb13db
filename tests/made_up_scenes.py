"""Mosaics, georeferenced files and Sentinel-2 products that the tests make for themselves."""

import functools
import struct

import numpy as np
from pictures import texture, textures
from streams import box

import jp2sieve as js

SIDE = 64
LAYOUT = np.random.default_rng(0).integers(3, size=(6, 7))
BAND_FACTORS = {"B01": 6, "B03": 1, "B08": 1, "B8A": 2, "B11": 2}


def mosaic(layout=LAYOUT, first_seed=100, **options):
    seeds = first_seed + np.arange(layout.size).reshape(layout.shape)
    cells = [
        np.hstack([texture(kind, seed, **options) for kind, seed in zip(*row, strict=True)])
        for row in zip(layout, seeds, strict=True)
    ]
    return np.vstack(cells)


def painted(layout=LAYOUT):
    return np.kron(layout, np.ones((SIDE, SIDE), int)).astype(np.uint8)


@functools.cache
def cascade():
    """Trained on separate files, to find kind 2."""
    arrays, kinds = textures(range(3), 12)
    stages = [js.HEADERS, js.Depth(4, 1, True)]
    return js.Cascade(stages).fit([js.encode(array) for array in arrays], kinds == 2)


def with_box(jp2, added):
    at = jp2.index(b"jp2c") - 4
    return jp2[:at] + added + jp2[at:]


def with_pixel_size(jp2, micrometres, kind=b"resc"):
    at = jp2.index(b"jp2h") - 4
    end = at + int.from_bytes(jp2[at : at + 4])
    fraction = 1000, round(1000 * micrometres)
    resolution = box(b"res ", box(kind, struct.pack(">4H2b", *fraction, *fraction, 6, 6)))
    return jp2[:at] + box(b"jp2h", jp2[at + 8 : end] + resolution) + jp2[end:]


def on_the_map(jp2, step=10, corner=(300_000, 4_100_040), epsg=32631):
    """With the GMLJP2 boxes of a Sentinel-2 band."""
    system = f'srsName="urn:ogc:def:crs:EPSG::{epsg}"'
    gml = f"""<gml:FeatureCollection xmlns:gml="http://www.opengis.net/gml">
        <gml:RectifiedGrid dimension="2"><gml:origin><gml:Point {system}>
        <gml:pos>{corner[0] + step / 2} {corner[1] - step / 2}</gml:pos></gml:Point></gml:origin>
        <gml:offsetVector {system}>{step} 0</gml:offsetVector>
        <gml:offsetVector {system}>0 {-step}</gml:offsetVector>
        </gml:RectifiedGrid></gml:FeatureCollection>"""
    root = box(b"asoc", box(b"lbl ", b"gml.root-instance") + box(b"xml ", gml.encode()))
    return with_box(jp2, box(b"asoc", box(b"lbl ", b"gml.data") + root))


def reflectances(is_water, seed=0):
    """Of each band, in ten-thousandths. `is_water` has a cell for every 48 pixels."""
    rng, bands = np.random.default_rng(seed), {}
    for name, factor in BAND_FACTORS.items():
        water = np.kron(is_water, np.ones((48 // factor,) * 2))
        ground = np.where(water, 1200 if name in ("B08", "B11") else 1500, 2000)
        bands[name] = (ground + rng.normal(0, 60, water.shape)).astype(np.uint16)
    return bands


def product(folder, bands, offset=-1000):
    """A Level-2A product. A reflectance of 0 is written as no data."""
    images = folder / "GRANULE/L2A_T31SCA/IMG_DATA"
    for name, values in bands.items():
        metres = 10 * BAND_FACTORS[name]
        stored = np.where(values == 0, 0, values.astype(int) - offset).astype(np.uint16)
        for size, samples in {60: stored[:: 60 // metres, :: 60 // metres], metres: stored}.items():
            (images / f"R{size}m").mkdir(parents=True, exist_ok=True)
            path = images / f"R{size}m/T31SCA_20240101T100000_{name}_{size}m.jp2"
            path.write_bytes(on_the_map(js.encode(samples), size))
    offsets = "".join(f'<BOA_ADD_OFFSET band_id="{i}">{offset}</BOA_ADD_OFFSET>' for i in range(13))
    (folder / "MTD_MSIL2A.xml").write_text(
        '<n1:Level-2A_User_Product xmlns:n1="urn:product">'
        "<AOT_QUANTIFICATION_VALUE>1000.0</AOT_QUANTIFICATION_VALUE>"
        "<BOA_QUANTIFICATION_VALUE>10000</BOA_QUANTIFICATION_VALUE>"
        f"{offsets * bool(offset)}</n1:Level-2A_User_Product>"
    )
    return folder
