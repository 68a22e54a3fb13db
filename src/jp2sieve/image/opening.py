"""Opening an image of the kind that its source holds."""

from jp2sieve.image.image import Image
from jp2sieve.image.slide import Slide
from jp2sieve.sources.content import Content
from jp2sieve.sources.items import read_item
from jp2sieve.sources.reading import ByteSource


def image_of(content: Content, allow_truncated: bool = False) -> Image:
    return (Image if content.tiling is None else Slide)(content, allow_truncated)


def open(source: ByteSource | Image, allow_truncated: bool = False) -> Image:
    """Open a JPEG 2000 image. Only headers are read.

    Parameters
    ----------
    source : path, URL, item of `find`, bytes or binary file
        A JP2 or JPX file, a bare codestream, or a TIFF, DICOM or PDF file that holds one image.
        One that is stored in tiles gives a `Slide`.
    allow_truncated : bool, default=False
        Read what a cut-off file holds, instead of raising `TruncatedError`.
    """
    return source if isinstance(source, Image) else image_of(read_item(source), allow_truncated)
