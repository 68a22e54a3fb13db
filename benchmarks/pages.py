"""Made-up scans of text pages in one layout, with grain, bleed-through and dark borders."""

import functools
import string

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFilter
import PIL.ImageFont

SIZE = (680, 880)
_MARGIN, _GUTTER, _PITCH = 64, 24, 16
_COLUMN = (SIZE[0] - 2 * _MARGIN - _GUTTER) // 2


def _word(text, size):
    font = PIL.ImageFont.load_default(size)
    picture = PIL.Image.new("L", (round(font.getlength(text)) + 1, size * 4 // 3))
    PIL.ImageDraw.Draw(picture).text((0, 0), text, 255, font)
    return np.asarray(picture)


@functools.cache
def _vocabulary(size):
    rng, letters = np.random.default_rng(size), list(string.ascii_lowercase)
    return [_word("".join(rng.choice(letters, rng.integers(2, 10))), size) for _ in range(400)]


def _write_line(ink, top, left, length, size, rng):
    words, end = _vocabulary(size), left + length
    while True:
        word = words[rng.integers(len(words))]
        if left + word.shape[1] > end:
            return
        ink[top : top + word.shape[0], left : left + word.shape[1]] = word
        left += word.shape[1] + size // 3


def text(rng):
    """The ink of a page, from 0 to 255: one masthead, a rule, and two full columns."""
    ink = np.zeros(SIZE[::-1], np.uint8)
    masthead = _word("THE MORNING GAZETTE", 42)
    ink[56 : 56 + masthead.shape[0], 110 : 110 + masthead.shape[1]] = masthead
    ink[120:122, _MARGIN:-_MARGIN] = 255
    for left in (_MARGIN, _MARGIN + _COLUMN + _GUTTER):
        for top in range(136, SIZE[1] - _MARGIN, _PITCH):
            _write_line(ink, top, left, _COLUMN, 12, rng)
    return ink


def one_line(rng):
    """A line of type or a scribble, somewhere on an empty page."""
    ink = np.zeros(SIZE[::-1], np.uint8)
    top, left, length = rng.integers(70, 780), rng.integers(_MARGIN, 260), rng.integers(160, 340)
    if rng.random() < 0.5:
        _write_line(ink, top, left, length, rng.choice([14, 18, 24]), rng)
        return ink
    along = np.arange(0, length, 0.5)
    phase = np.cumsum(rng.uniform(0.1, 0.5, len(along)))
    points = np.column_stack([left + along + 3 * np.cos(phase), top + 6 * np.sin(phase)])
    picture = PIL.Image.fromarray(ink)
    PIL.ImageDraw.Draw(picture).line(points.ravel().tolist(), 255, int(rng.integers(1, 3)))
    return np.asarray(picture)


def sheet(ink, contrast, rng):
    """How much darker than its paper each pixel is. The back shows through, by up to 6%."""
    back = PIL.Image.fromarray(text(rng)[:, ::-1])
    back = np.asarray(back.filter(PIL.ImageFilter.GaussianBlur(rng.uniform(0.8, 2.5))), np.float32)
    return back * np.float32(rng.uniform(0.02, 0.06)) + ink * np.float32(contrast / 255)


def scan(darkening, rng):
    """Shifted by up to 12 pixels, skewed by up to 1 degree, with its own grain and borders."""
    paper, (width, height) = rng.uniform(205, 240), SIZE
    page = np.float32(paper) - darkening
    left, right, top, bottom = rng.integers(0, 30, 4)
    page[:, :left] = page[:, width - right :] = page[:top] = page[height - bottom :] = 25
    moved = PIL.Image.fromarray(page).rotate(
        rng.uniform(-1, 1),
        PIL.Image.BICUBIC,
        translate=tuple(rng.uniform(-12, 12, 2)),
        fillcolor=25,
    )
    light = np.linspace(1, rng.uniform(0.95, 1.05), width, dtype=np.float32)
    grain = rng.standard_normal((height, width), np.float32) * np.float32(rng.uniform(2, 6))
    return np.clip(np.asarray(moved) * light + grain + 0.5, 0, 255).astype(np.uint8)


def archive(n_text, n_rescans, n_blank, n_faint, seed=0):
    """(kind, number, pixels). Rescan i shows text page i; faint lines have 20 levels' contrast."""
    for kind, count in [("text", n_text), ("blank", n_blank), ("faint", n_faint)]:
        for number in range(count):
            rng = np.random.default_rng([seed, number, *kind.encode()])
            if kind == "text":
                darkening = sheet(text(rng), 180, rng)
            else:
                darkening = sheet(one_line(rng), 20 * (kind == "faint"), rng)
            yield kind, number, scan(darkening, rng)
            if kind == "text" and number < n_rescans:
                yield "rescan", number, scan(darkening, rng)
