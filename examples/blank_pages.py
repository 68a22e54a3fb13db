"""Blank pages in an archive: `python blank_pages.py [PATH...]`. Without one, it makes one up."""

import sys
import zipfile

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont

import jp2sieve as js


def made_up_book(path):
    """Six pages of grainy paper. The second and fifth are blank, and the last has one line."""
    rng, font = np.random.default_rng(0), PIL.ImageFont.load_default(22)
    with zipfile.ZipFile(path, "w") as book:
        for number, lines in enumerate([24, 0, 24, 11, 0, 1], 1):
            page = PIL.Image.fromarray(rng.normal(225, 3, (900, 640)).astype(np.uint8))
            text = "\n".join(["Pack my box with five dozen liquor jugs."] * lines)
            PIL.ImageDraw.Draw(page).text((90, 90), text, 40, font, spacing=8)
            book.writestr(f"{number}.jp2", js.encode(np.asarray(page), rate=8))
    return path


pages = js.find(*(sys.argv[1:] or [made_up_book("made-up-book.zip")]))
for page, row in zip(pages, js.survey(pages), strict=True):
    if row.blank:
        print(f"{page} is blank ({row.blank_score:.2f})")
