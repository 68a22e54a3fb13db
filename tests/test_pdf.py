"""The images of PDF files."""

import corpus
import imagecodecs
import numpy as np
import pypdf
import pytest
from containers import pdf, pdf_image
from numpy.testing import assert_array_equal
from pictures import picture

import jp2sieve as js

COLOUR, GREY = picture(30, 40, 3), picture(30, 40)
PLAIN = pdf_image(js.encode(COLOUR), ColorSpace="/DeviceRGB")
MASK = {"": bytes(1200), "/Subtype": "/Image", "/Width": 40, "/Height": 30}


def members(path):
    return [item.partition("#")[2] for item in js.find(path)]


def test_each_page_has_the_images_that_it_draws(tmp_path):
    form = {"": b"/A Do /Loop Do", "/Subtype": "/Form"}
    objects = {"/A": PLAIN, "/B": pdf_image(js.encode(GREY)), "/Other": MASK, "/Loop": form}
    path = pdf(tmp_path / "a.pdf", objects, [["/B"], [], ["/Other", "/A", "/A"], ["/Loop"]])
    assert members(tmp_path) == ["page=1/image=1", "page=3/image=2", "page=4/image=1"]
    assert members(f"{path}#page=3") == ["page=3/image=2"]
    for item, pixels in zip(js.find(path), [GREY, COLOUR, COLOUR], strict=True):
        assert_array_equal(js.open(item).pixels(), pixels)
    with pytest.raises(js.UnsupportedError, match="several images"):
        js.open(path)
    with pytest.raises(js.MissingFileError):
        js.open(f"{path}#page=2/image=1")


@pytest.mark.parametrize("mask", [{"/SMask": MASK}, {"/Mask": MASK}, {"/Mask": [0, 9] * 3}])
def test_no_layer_passes_for_its_page(tmp_path, mask):
    objects = {"/Back": PLAIN, "/Front": PLAIN | mask, "/Ink": MASK | mask}
    path = pdf(tmp_path / "a.pdf", objects, [["/Back", "/Front"], ["/Back"]])
    assert members(path) == ["page=1/unmasked-part=1", "page=1/masked-part=2", "page=2/image=1"]
    for drawn in (["/Front"], ["/Back", "/Ink"]):
        with pytest.raises(js.UnsupportedError, match="only a part of a page"):
            js.open(pdf(tmp_path / "b.pdf", objects, [drawn]))


def test_the_container_decides_colour(tmp_path):
    table = np.random.default_rng(0).integers(256, size=(256, 3), dtype=np.uint8)
    inks = picture(30, 40, 4)
    light = 255 - inks.astype(int)
    cases = [
        (GREY, {"ColorSpace": ["/Indexed", "/DeviceRGB", 255, table.tobytes()]}, table[GREY]),
        (GREY, {"ColorSpace": "/DeviceGray", "Decode": [1, 0]}, 255 - GREY),
        (inks, {"ColorSpace": "/DeviceCMYK"}, light[..., :3] * light[..., 3:] // 255),
    ]
    for coded, entries, meant in cases:
        path = pdf(tmp_path / "a.pdf", {"/A": pdf_image(js.encode(coded), **entries)}, [["/A"]])
        assert_array_equal(js.open(path).pixels(), meant)


def test_passwords_damage_and_text(tmp_path):
    path = pdf(tmp_path / "open.pdf", {"/A": PLAIN}, [["/A"]], password="")
    assert_array_equal(js.open(path).pixels(), COLOUR)
    locked = pdf(tmp_path / "locked.pdf", {"/A": PLAIN}, [["/A"]], password="secret")
    pdf(tmp_path / "text.pdf", {}, [[]])
    (tmp_path / "cut.pdf").write_bytes((tmp_path / "open.pdf").read_bytes()[:900])
    assert js.find(tmp_path) == [str(tmp_path / "cut.pdf"), locked, f"{path}#page=1/image=1"]
    with pytest.raises(js.UnsupportedError, match="password"):
        js.open(locked)
    with pytest.raises(js.CorruptError, match="damaged PDF"):
        js.open(tmp_path / "cut.pdf")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(row["path"], marks=[pytest.mark.slow] * ("balloon" in row["path"]))
        for row in corpus.rows()
        if row["container"] == "pdf"
    ],
)
def test_real_files_match_openjpeg(name):
    path = corpus.SHARED / "corpus" / name
    objects = pypdf.PdfReader(path).pages[0]["/Resources"]["/XObject"]
    images = [objects[key] for key in objects if "/JPXDecode" in objects[key]["/Filter"]]
    for item, stored in zip(js.find(path), images, strict=True):
        image, expected = js.open(item), imagecodecs.jpeg2k_decode(stored.get_data())
        assert ("/masked" in item) == ("/SMask" in stored or "/SMaskInData" in stored)
        assert np.abs(image.pixels() - expected.astype(int)).max() <= (image.info.wavelet == "9/7")
