"""DICOM frames and whole-slide images (PS3.5, A.4; PS3.3, C.8.12)."""

import re
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jp2sieve.errors import CorruptError, NotJpeg2000Error, TruncatedError
from jp2sieve.extras import extra
from jp2sieve.runtime import allocating
from jp2sieve.sources.containers.base import TiledContainer, grid_shape, palette_of, parsing
from jp2sieve.sources.content import SMALL_REMOTE_BYTES, Content, Declared, Palette
from jp2sieve.sources.formats import JPEG_2000, format_of
from jp2sieve.sources.tiling import Tiling

# Part 1, Part 2 and high-throughput. The decoder names any feature that it lacks.
_SYNTAXES = {f"1.2.840.10008.1.2.4.{n}" for n in (90, 91, 92, 93, 201, 202, 203)}
_SPACES = {"MONOCHROME1": "inverted grey", "MONOCHROME2": "grey", "PALETTE COLOR": "RGB"}
_SPACES |= {"RGB": "RGB", "YBR_FULL": "YCC", "YBR_FULL_422": "YCC", "YBR_ICT": "YCC"}
_SPACES |= {"YBR_PARTIAL_420": "YCbCr(1)", "YBR_PARTIAL_422": "YCbCr(1)"}
_PIXEL_DATA, _PIXEL_DATA_HEADER_BYTES = b"\xe0\x7f\x10\x00", 12
_ITEM, _DELIMITER = b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0"
_HEADER = struct.Struct("<4sI")


def _unwrap(name: str, data: bytes) -> bytes:
    """A frame's fragments, joined."""
    fragments, offset = [], 0
    while offset + _HEADER.size <= len(data):
        tag, length = _HEADER.unpack_from(data, offset)
        if tag != _ITEM:
            raise CorruptError(name, "damaged DICOM file: no fragment where one is due")
        offset += _HEADER.size + length
        fragments.append(data[offset - length : offset])
    return b"".join(fragments)


def _first(dataset: Any, sequence: str) -> Any:
    return (dataset.get(sequence) or [{}])[0]


def _pixel_size(dataset: Any) -> tuple[float, float] | None:
    groups = "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"
    for group in (None, *groups):
        holder = _first(_first(dataset, group), "PixelMeasuresSequence") if group else dataset
        try:
            down, across = (float(millimetres) / 1000 for millimetres in holder.get("PixelSpacing"))
        except (TypeError, ValueError):
            continue
        if down > 0 and across > 0:
            return down, across
    return None


def _palette(dataset: Any) -> Palette:
    from pydicom.pixels.processing import apply_color_lut

    table = apply_color_lut(np.arange(1 << dataset.BitsStored, dtype=np.uint16), dataset)
    return palette_of(table, 8 * table.itemsize)


def _declared(dataset: Any) -> Declared:
    colour, representation = dataset.get("PhotometricInterpretation"), "PixelRepresentation"
    return Declared(
        _SPACES.get(colour),
        bool(dataset.get(representation)) if representation in dataset else None,
        dataset.get("BitsStored"),
        _palette(dataset) if colour == "PALETTE COLOR" else None,
        _pixel_size(dataset),
    )


def _placed_by_order(dataset: Any, frames: int, shape: tuple[int, int]) -> NDArray[np.int64]:
    """Rows of (plane, row, column). Focal planes and optical paths follow each other."""
    numbers = np.arange(frames) + int(dataset.get("ConcatenationFrameOffsetNumber") or 0)
    planes, places = np.divmod(numbers, shape[0] * shape[1])
    return np.column_stack([planes, *np.divmod(places, shape[1])])


def _placed_by_position(dataset: Any, shape: tuple[int, int]) -> NDArray[np.int64] | None:
    """The same from each frame's own position, or None if they lie on no grid."""
    corners, layers = [], []
    for frame in dataset.PerFrameFunctionalGroupsSequence:
        position = frame.PlanePositionSlideSequence[0]
        top = position.RowPositionInTotalImagePixelMatrix
        corners.append((top - 1, position.ColumnPositionInTotalImagePixelMatrix - 1))
        path = _first(frame, "OpticalPathIdentificationSequence").get("OpticalPathIdentifier")
        layers.append((str(path), float(position.get("ZOffsetInSlideCoordinateSystem") or 0)))
    places, rest = np.divmod(corners, (dataset.Rows, dataset.Columns))
    if rest.any() or (places < 0).any() or (places >= shape).any():
        return None
    if len(np.unique(places, axis=0)) == len(places):  # the focus may follow the tissue
        return np.column_stack([np.zeros(len(places), np.int64), places])
    numbers = {layer: number for number, layer in enumerate(sorted(set(layers)))}
    placed = np.column_stack([[numbers[layer] for layer in layers], places])
    return placed if len(np.unique(placed, axis=0)) == len(placed) else None


class Dicom(TiledContainer):
    """`frame=N` counts from 1, as DICOM does. So does `plane=N`, for a slide with several."""

    def __init__(self, content: Content) -> None:
        super().__init__(content)
        pydicom, file = extra("pydicom", "dicom", content.name), content.as_file()
        self._frames = np.empty((0, 2), np.int64)
        with parsing(content.name, "DICOM"):
            dataset = pydicom.dcmread(file, stop_before_pixels=True)
            syntax = dataset.file_meta.TransferSyntaxUID
            if syntax not in _SYNTAXES:
                if "Rows" not in dataset:  # a report or a directory
                    return
                cause = f"not a JPEG 2000 file: it is DICOM in {syntax.name}"
                raise NotJpeg2000Error(content.name, cause)
            self._frames = self._find_frames(dataset, file.tell())
            self._declared = _declared(dataset)
            self.weight += 2 * self._frames.nbytes
            if dataset.get("TotalPixelMatrixRows"):
                self._find_slides(dataset)

    def _items(self, offset: int) -> Iterator[tuple[int, int]]:
        """The spans of the items from here on, with their headers. A cut file has fewer."""
        while len(header := self.content.read(offset, _HEADER.size)) == _HEADER.size:
            tag, length = _HEADER.unpack(header)
            if tag == _DELIMITER:
                return
            if tag != _ITEM:
                raise ValueError(f"no fragment where one is due, at byte {offset:,}")
            yield offset, (offset := offset + _HEADER.size + length)

    def _find_frames(self, dataset: Any, offset: int) -> NDArray[np.int64]:
        """The span of each frame's fragments."""
        name, count = self.content.name, int(dataset.get("NumberOfFrames") or 1)
        items = self._items(offset + _PIXEL_DATA_HEADER_BYTES)
        if self.content.read(offset, 4) != _PIXEL_DATA or (table := next(items, None)) is None:
            raise TruncatedError(name, "cut off: it ends before its pixel data")
        basic = self.content.read(table[0] + _HEADER.size, table[1] - table[0] - _HEADER.size)
        extended = dataset.get("ExtendedOffsetTable")
        starts = np.frombuffer(extended or basic, "<i8" if extended else "<u4").astype(np.int64)
        # Offsets of 32 bits wrap around in some large files.
        if len(starts) == count and starts[0] == 0 and (np.diff(starts) > 0).all():
            starts += table[1]
            end = max((end for _, end in self._items(int(starts[-1]))), default=starts[-1] + 1)
            return np.column_stack([starts, [*starts[1:], end]])
        spans = list(items)
        firsts = [start for start, _ in spans]
        if len(spans) != count:
            firsts = firsts[:1] + [s for s in firsts[1:] if count > 1 and self._starts_a_stream(s)]
        if len(firsts) != count:
            kind = TruncatedError if len(firsts) < count else CorruptError
            raise kind(name, f"damaged DICOM file: it has {len(firsts):,} of {count:,} frames")
        return np.column_stack([firsts, [*firsts[1:], spans[-1][1]]])

    def _starts_a_stream(self, item: int) -> bool:
        return format_of(self.content.read(item + _HEADER.size, 12)) == JPEG_2000

    def _find_slides(self, dataset: Any) -> None:
        size = int(dataset.TotalPixelMatrixRows), int(dataset.TotalPixelMatrixColumns)
        tile_size = int(dataset.Rows), int(dataset.Columns)
        shape = grid_shape(self.content.name, size, tile_size)
        if size == tile_size:
            return
        placed: NDArray[np.int64] | None = _placed_by_order(dataset, len(self._frames), shape)
        if dataset.get("DimensionOrganizationType") != "TILED_FULL" and _first(
            _first(dataset, "PerFrameFunctionalGroupsSequence"), "PlanePositionSlideSequence"
        ):
            placed = _placed_by_position(dataset, shape)
        if placed is None:
            return
        planes = np.unique(placed[:, 0]).tolist()
        grid_shape(self.content.name, (len(planes) * shape[0], shape[1]), (1, 1))
        for plane in planes:
            member, own = f"plane={plane + 1}" * (len(planes) > 1), placed[:, 0] == plane
            spans = np.zeros((*shape, 2), np.int64)
            spans[placed[own, 1], placed[own, 2]] = self._frames[own]
            self.slides[member] = Tiling(
                self.content, member, size, tile_size, spans, self._declared, _unwrap
            )

    def _images(self) -> Iterator[str]:
        if self.slides or len(self._frames) == 1:
            return iter(self.slides or [""])
        return (f"frame={number}" for number in range(1, len(self._frames) + 1))

    def _open_image(self, member: str) -> Content:
        is_only = not member and len(self._frames) == 1
        match = re.fullmatch(r"frame=([1-9]\d{0,9})", "frame=1" if is_only else member)
        if match is None or int(match[1]) > len(self._frames):
            raise self.lacks(member)
        name, (start, end) = self.name_of(member), self._frames[int(match[1]) - 1].tolist()
        if self.content.expect is not None and end - start <= SMALL_REMOTE_BYTES:
            self.content.expect([(start, end)])
        if self.content.read(start, _HEADER.size) == _HEADER.pack(_ITEM, (end - start - 8) % 2**32):
            return self.content.part(name, (start + _HEADER.size, end), self._declared)
        with allocating(name, 3 * (min(end, self.content.size) - start)):
            data = _unwrap(name, self.content.read(start, end - start))
        return Content(name, len(data), data, declared=self._declared)
