"""Classify JPEG 2000 images without decoding them."""

import importlib
from typing import TYPE_CHECKING, Any

from jp2sieve.errors import (
    CorruptError,
    EncodingError,
    Error,
    LimitError,
    MissingFileError,
    NotJpeg2000Error,
    ReadError,
    TruncatedError,
    UnsupportedError,
)
from jp2sieve.image._call import kernel
from jp2sieve.image.depth import FULL, HEADERS, Depth
from jp2sieve.image.encoder import encode
from jp2sieve.image.image import Image, open
from jp2sieve.sources.finding import find
from jp2sieve.volume.integral import IntegralVolume, volumes
