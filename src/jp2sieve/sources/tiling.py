"""Where the tiles of a slide lie in its file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from jp2sieve.sources.content import Content, Declared
from jp2sieve.sources.names import join_name
from jp2sieve.sources.spans import Span

Place = tuple[int, int]  # row and column


@dataclass(frozen=True, slots=True, eq=False)
class Tiling:
    """A grid of codestreams. Those at the bottom and right may be padded past the image."""

    file: Content
    image: str  # its name in the file, or "" for the only one
    size: tuple[int, int]
    tile_size: tuple[int, int]
    spans: NDArray[np.int64]  # (rows, columns, 2), and empty for a missing tile
    declared: Declared
    unwrap: Callable[[str, bytes], bytes] | None = None  # from a tile's name and span to its stream

    @property
    def present(self) -> NDArray[np.bool_]:
        return self.spans[..., 1] > self.spans[..., 0]

    def as_content(self) -> Content:
        file = self.file
        name = join_name(file.name, self.image)
        return Content(name, file.size, file.data, file.fetch, file.expect, self.declared, self)

    def member_at(self, row: int, column: int) -> str:
        corner = f"top={row * self.tile_size[0]}/left={column * self.tile_size[1]}"
        return f"{self.image}/{corner}" if self.image else corner

    def span_at(self, place: Place) -> Span:
        start, end = self.spans[place].tolist()
        return start, end

    def read(self, places: Sequence[Place]) -> list[Content]:
        tiles = []
        found = self.file.read_spans([self.span_at(place) for place in places])
        for place, data in zip(places, found, strict=True):
            name = join_name(self.file.name, self.member_at(*place))
            stream = data if self.unwrap is None else self.unwrap(name, data)
            tiles.append(Content(name, len(stream), stream, declared=self.declared))
        return tiles
