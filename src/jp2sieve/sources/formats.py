"""Telling formats apart by their first bytes."""

JPEG_2000 = "JPEG 2000"
SIGNATURE_BYTES = 265

_OWN_SUFFIXES = (".jp2", ".j2k", ".j2c", ".jpc", ".jpx", ".jpf", ".jph", ".jhc")
PICTURE_SUFFIXES = (*_OWN_SUFFIXES, ".png", ".jpg", ".jpeg")
CONTAINER_SUFFIXES = (".tif", ".tiff", ".btf", ".svs", ".dcm", ".dicom", ".pdf")
ARCHIVE_SUFFIXES = (".zip", ".cbz", ".tar", ".cbt", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")

ARCHIVES = ("ZIP", "tar", "gzip", "bzip2", "xz")

# In this order: a DICOM file may start with a TIFF header, and a tar file with any name.
_SIGNATURES = {
    JPEG_2000: (0, (b"\0\0\0\x0cjP  \r\n\x87\n", b"\xff\x4f\xff\x51")),
    "PNG": (0, (b"\x89PNG\r\n\x1a\n",)),
    "JPEG": (0, (b"\xff\xd8\xff",)),
    "tar": (257, (b"ustar\0", b"ustar  \0")),
    "DICOM": (128, (b"DICM",)),
    "TIFF": (0, (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")),
    "PDF": (0, (b"%PDF-",)),
    "ZIP": (0, (b"PK\3\4", b"PK\5\6")),
    "gzip": (0, (b"\x1f\x8b\x08",)),
    "bzip2": (0, (b"BZh",)),
    "xz": (0, (b"\xfd7zXZ\0",)),
}


def format_of(start: bytes) -> str | None:
    """The format of a file that starts with these bytes, if it is one that we read."""
    for name, (offset, signatures) in _SIGNATURES.items():
        if start.startswith(signatures, offset):
            return name
    return None
