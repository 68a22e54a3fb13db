"""Volumes for the trees, which understand only the encodings that they were trained on."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from jp2sieve import runner
from jp2sieve.errors import Error
from jp2sieve.estimator import over_images
from jp2sieve.image.depth import Depth
from jp2sieve.image.encodings import (
    Encodings,
    coding_of,
    encoded_as,
    exact_pixels,
    with_channels,
)
from jp2sieve.image.image import Image
from jp2sieve.image.pictures import Picture, Source, weigh
from jp2sieve.runtime import require_memory
from jp2sieve.volume.integral import (
    BATCH_SAMPLES,
    IntegralVolume,
    refine_together,
    unread_volume,
    volumes,
)

Result = TypeVar("Result")


def training_images(X: Iterable[Source], n_jobs: int | None) -> tuple[list[Image], Encodings]:
    """JPEG 2000 files as they are, and other pictures encoded like the commonest of them."""
    items: list[Image | Picture] = list(runner.raising(over_images(X, list, 1)))
    given = Encodings.of(coding_of(item) for item in items if isinstance(item, Image))
    model = given.seen[0] if given.seen else None

    def as_image(item: Image | Picture) -> Image:
        if isinstance(item, Image):
            return item
        pixels = exact_pixels(item)
        if model is not None:
            pixels = with_channels(pixels, model.encoding.components)
        return encoded_as(item.name, pixels, model)

    images = list(runner.map_in_threads(as_image, items, n_jobs))
    return images, Encodings.of(map(coding_of, images))


def training_volumes(images: Sequence[Image], depth: Depth, n_jobs: int | None) -> list[IntegralVolume]:
    """Trees ask about any image at any time, so all volumes are held at once."""
    held, nbytes = [], 0
    for volume in volumes(images, depth, n_jobs):
        held.append(volume)
        nbytes += volume._tables.nbytes
        require_memory(f"the volumes of {len(held):,} of {len(images):,} training images", nbytes)
    return held


def in_batches(images: Sequence[Image], depth: Depth) -> Iterator[tuple[slice, Sequence[IntegralVolume]]]:
    """Slices of the images with their volumes, few enough at a time to stay in the cache."""
    end = 0
    for batch in runner.chunked(images, weigh, BATCH_SAMPLES):
        end += len(batch)
        yield slice(end - len(batch), end), refine_together(list(map(unread_volume, batch)), depth)


def on_conforming(
    items: Sequence[Image | Picture],
    encodings: Encodings,
    process: Callable[[list[Image]], Sequence[Result]],
) -> list[Result | Error]:
    """Process the items that are in a training encoding, or can be put into one."""
    return runner.on_each_good(process, [runner.attempt(encodings.conform, item) for item in items])
