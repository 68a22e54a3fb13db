"""The real files under `JP2SIEVE_SHARED`."""

import csv
import os
from pathlib import Path

import pytest

SHARED = Path(os.environ.get("JP2SIEVE_SHARED", "/nonexistent"))
INDEX = SHARED / "corpus" / "INDEX.tsv"
needs_shared = pytest.mark.skipif(not INDEX.exists(), reason="needs JP2SIEVE_SHARED")


def rows():
    if not INDEX.exists():
        return []
    with INDEX.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def is_wrapped(row):
    return row["container"].startswith(("dicom", "pdf"))


PART_1 = [row["path"] for row in rows() if "HT" not in row["cb_style"] and not is_wrapped(row)]
WRAPPED = [row["path"] for row in rows() if "HT" not in row["cb_style"] and is_wrapped(row)]
PART_2 = [row["path"] for row in rows() if row["wavelet"] == "ATK" or "ATK" in row["path"]]
HIGH_THROUGHPUT = [r["path"] for r in rows() if "HT" in r["cb_style"] and r["path"] not in PART_2]


def read(name):
    """The file, or the first JPEG 2000 stream in a DICOM or PDF file."""
    data = (SHARED / "corpus" / name).read_bytes()
    if name.endswith(".dcm"):
        import pydicom
        from pydicom.encaps import generate_frames

        pixel_data = pydicom.dcmread(SHARED / "corpus" / name).PixelData
        return next(generate_frames(pixel_data, number_of_frames=1))
    if name.endswith(".pdf"):
        start = data.index(b"\0\0\0\x0cjP  ")
        return data[start : data.index(b"endstream", start)]
    return data
