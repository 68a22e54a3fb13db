"""Telling image formats apart by their first bytes."""

JPEG_2000 = "JPEG 2000"
SIGNATURE_BYTES = 12
SUFFIXES = frozenset(
    {".jp2", ".j2k", ".j2c", ".jpc", ".jpx", ".jpf", ".jph", ".jhc"}
    | {".png", ".jpg", ".jpeg", ".tif", ".tiff"}
)

_SIGNATURES = {
    JPEG_2000: (b"\0\0\0\x0cjP  \r\n\x87\n", b"\xff\x4f\xff\x51"),
    "PNG": (b"\x89PNG\r\n\x1a\n",),
    "JPEG": (b"\xff\xd8\xff",),
    "TIFF": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
}


def format_of(start: bytes) -> str | None:
    """The format of a file that starts with these bytes, if it is one that we read."""
    for name, signatures in _SIGNATURES.items():
        if start.startswith(signatures):
            return name
    return None
