"""Admitting images to a fitted model, in whatever encoding they come."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from jp2sieve.features.samples import Convention, Scale
from jp2sieve.image.encodings import (
    Coding,
    Encodings,
    coding_of,
    encoded_as,
    exact_pixels,
    hides_its_picture,
)
from jp2sieve.image.image import Image
from jp2sieve.image.pictures import Picture

_FINER = 1.3  # times more bytes than the finest training file had


class Input(NamedTuple):
    image: Image
    coding: Coding
    scale: Scale
    is_native: bool  # encoded like some of the training images

    def share_of(self, decoded_bytes: int) -> float:
        return decoded_bytes / max(self.image._codestream.data_bytes, 1)


@dataclass(frozen=True, slots=True)
class Intake:
    """What a model knows about its training files, apart from what they show."""

    encodings: Encodings
    convention: Convention

    @classmethod
    def of(cls, images: Sequence[Image], encodings: Encodings) -> Self:
        return cls(encodings, Convention.of(images, encodings.seen[0].encoding.bits))

    @property
    def levels(self) -> int:
        return self.encodings.seen[0].encoding.levels

    def take(self, image: Image, coding: Coding | None = None) -> Input:
        coding = coding or coding_of(image)
        return Input(image, coding, self.convention.scale_of(image), self.encodings.covers(coding))

    def admit(self, item: Image | Picture, lowest_plane: int) -> Input:
        """The item as a model that reads down to `lowest_plane` should see it."""
        if isinstance(item, Image):
            coding = coding_of(item)
            if not hides_its_picture(coding) and not self._shows_more(coding, lowest_plane):
                return self.take(item, coding)
        pixels, seen = exact_pixels(item), self.encodings.seen[0]
        if pixels.shape[2] == seen.encoding.components + 1 and pixels.shape[2] in (2, 4):
            pixels = pixels[..., :-1]  # alpha
        return self.take(encoded_as(item.name, pixels, seen))

    def _shows_more(self, coding: Coding, lowest_plane: int) -> bool:
        """Whether the model would read detail in the file that all training files had lost."""
        seen = self.encodings.seen
        if any(s.encoding.lossless for s in seen) or self.encodings.covers(coding):
            return False
        if max(s.stops[2] for s in seen) <= lowest_plane:
            return False
        return coding.encoding.lossless or coding.rate * _FINER < min(s.rates[0] for s in seen)

    def to_state(self) -> dict[str, Any]:
        return {"encodings": self.encodings.to_state(), "convention": self.convention.to_state()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(
            Encodings.from_state(state["encodings"]), Convention.from_state(state["convention"])
        )
