"""TIFF files, Aperio slides among them, whose tiles or strips are JPEG 2000."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from jp2sieve.errors import CorruptError, Error, NotJpeg2000Error, UnsupportedError
from jp2sieve.sources.containers.base import TiledContainer, grid_shape, palette_of, parsing
from jp2sieve.sources.content import Content, Declared
from jp2sieve.sources.tiling import Tiling

_APERIO_YCC, _APERIO_RGB = 33003, 33005
_COMPRESSIONS = (_APERIO_YCC, 33004, _APERIO_RGB, 34712)
_SPACES = {0: "inverted grey", 1: "grey", 2: "RGB", 5: "CMYK", 6: "YCC", 8: "CIELab"}
_PALETTE, _SEPARATE_PLANES = 3, 2
_UNSIGNED, _SIGNED = 1, 2
_METRES = {2: 0.0254, 3: 0.01, 4: 1e-3, 5: 1e-6}  # of each resolution unit
_DEFAULT_DOTS = (1, 72, 96)  # what programs write when they know nothing


def _pixel_size(page: Any) -> tuple[float, float] | None:
    if match := re.search(r"\|\s*MPP\s*=\s*(\d*[.,]?\d+)", page.description):
        size = float(match[1].replace(",", ".")) * 1e-6
        return (size, size) if size else None
    across, down = page.resolution
    unit = _METRES.get(page.resolutionunit)
    if unit is None or across in _DEFAULT_DOTS or not (across > 0 and down > 0):
        return None
    return unit / down, unit / across


def _declared(page: Any) -> Declared:
    palette = None
    if page.photometric == _PALETTE and page.colormap is not None:
        palette = palette_of(page.colormap.T >> 8, 8)
    space = {_APERIO_YCC: "YCC", _APERIO_RGB: "RGB"}.get(page.compression)
    if space is None or page.samplesperpixel < 3:
        space = "RGB" if palette else _SPACES.get(page.photometric)
    # Aperio writes no SampleFormat, and nor do others whose codestreams say "signed" themselves.
    signed = {_UNSIGNED: False, _SIGNED: True}.get(page.tags.valueof("SampleFormat"))
    if page.sampleformat == _SIGNED:
        signed = True
    return Declared(space, signed, None, palette, _pixel_size(page))


def _is_a_copy(page: Any, first: Any) -> bool:
    """Of the first image: a level of its pyramid, a thumbnail, a mask, or a slide's label."""
    if page.is_reduced or page.is_mask or first.is_svs:
        return True
    across, down = first.imagewidth / page.imagewidth, first.imagelength / page.imagelength
    return bool(first.is_tiled and across >= 1.9 and math.isclose(across, down, rel_tol=0.03))


class Tiff(TiledContainer):
    """`page=N` names any image of the file, even a copy that `members` leaves out."""

    def __init__(self, content: Content) -> None:
        import tifffile

        super().__init__(content)
        self._listed: list[str] = []
        self._others: dict[str, Tiling | Error | None] = {}
        with parsing(content.name, "TIFF"), tifffile.TiffFile(content.as_file(), name="") as tiff:
            first = tiff.pages.first
            if first.compression not in _COMPRESSIONS:
                self._listed, self._others = [""], {"": None}
                return
            pages = {f"page={n}": page.aspage() for n, page in enumerate(tiff.pages, 1)}
            self._listed = [n for n, p in pages.items() if p is first or not _is_a_copy(p, first)]
            if len(self._listed) == 1:
                self._listed, pages[""] = [""], first
            for member, page in pages.items():
                self._add(member, page, first)

    def _add(self, member: str, page: Any, first: Any) -> None:
        try:
            tiling = self._tiling(member, page, first)
        except Error as error:
            self._others[member] = error.with_traceback(None)
            return
        self.weight += tiling.spans.nbytes
        if tiling.size == tiling.tile_size:
            self._others[member] = tiling
        else:
            self.slides[member] = tiling

    def _tiling(self, member: str, page: Any, first: Any) -> Tiling:
        name = self.name_of(member)
        if page.compression not in _COMPRESSIONS:
            raise NotJpeg2000Error(name, "not a JPEG 2000 image: it has another compression")
        if page.imagedepth > 1 or (
            page.planarconfig == _SEPARATE_PLANES and page.samplesperpixel > 1
        ):
            raise UnsupportedError(name, "not supported: a TIFF image stored plane by plane")
        size = page.imagelength, page.imagewidth
        tile_size = page.tilelength, page.tilewidth
        if not page.is_tiled:
            tile_size = min(page.rowsperstrip, size[0]), size[1]
        shape = grid_shape(name, size, tile_size)
        starts, lengths = (np.array(a, np.int64) for a in (page.dataoffsets, page.databytecounts))
        if not len(starts) == len(lengths) == shape[0] * shape[1] or (starts | lengths).min() < 0:
            raise CorruptError(name, "damaged TIFF file: its list of tiles does not fit its size")
        spans = np.stack([starts, starts + lengths * (starts > 0)], axis=1).reshape(*shape, 2)
        declared = _declared(page)
        if page is not first and _is_a_copy(page, first) and (finest := _pixel_size(first)):
            scale = first.imagewidth / page.imagewidth
            declared = declared._replace(pixel_size=(finest[0] * scale, finest[1] * scale))
        return Tiling(self.content, member, size, tile_size, spans, declared)

    def _images(self) -> Iterator[str]:
        return iter(self._listed)

    def _open_image(self, member: str) -> Content:
        if member not in self._others:
            raise self.lacks(member)
        image = self._others[member]
        if isinstance(image, Error):
            raise image
        if image is None:  # in another compression, for `Picture` to decode
            return self.content
        return self.content.part(self.name_of(member), image.span_at((0, 0)), image.declared)
