"""High-throughput streams: from OpenJPH, and hand-built ones with what it will not write."""

import itertools
import re
import struct

import imagecodecs
import numpy as np
import streams

from jp2sieve.image.encoder import openjph_resolutions

CAP = 0xFF50
CAUSAL, HIGH_THROUGHPUT, MIXED = 0x08, 0x40, 0x80
PLANES = 16  # of the one block in a hand-built stream


def openjph(pixels, levels=3, **options):
    options = {"reversible": "level" not in options, "planar": False} | options
    return bytes(
        imagecodecs.htj2k_encode(pixels, resolutions=openjph_resolutions(levels), **options)
    )


def declared_mixed(classic):
    """A classic stream whose blocks might each have been of either kind."""
    stream = streams.parse(classic)
    stream[streams.COD][8] |= HIGH_THROUGHPUT | MIXED
    stream.segments.insert(1, [CAP, struct.pack(">IH", 1 << 17, 0xC000)])
    return bytes(stream)


def as_jph(codestream, colour_box=None):
    data = streams.wrap(codestream, 17).replace(b"jp2 \0\0\0\0jp2 ", b"jph \0\0\0\0jph ")
    if colour_box is None:
        return data
    start, end = data.index(b"jp2h") - 4, data.index(b"jp2c") - 4
    image_header = data[start + 8 : data.index(b"colr") - 4]
    return data[:start] + streams.box(b"jp2h", image_header + colour_box) + data[end:]


def _pack(bits, is_short, first=0):
    """Low bit first; `is_short(last byte, next seven bits)` says when the eighth is stuffed."""
    packed, last = [], first
    while bits:
        seven = sum(bit << i for i, bit in enumerate(bits[:7]))
        count = 7 if is_short(last, seven) else 8
        last, bits = sum(bit << i for i, bit in enumerate(bits[:count])), bits[count:]
        packed.append(last)
    return bytes(packed)


def _doubled(values):
    """Across: the 5/3 synthesis of a low band without any detail."""
    result = np.repeat(values, 2, axis=1)[:, :-1]
    result[:, 1::2] = values[:, :-1] + values[:, 1:] >> 1
    return result


def _cleanup_segment(values):
    """OpenJPH's code for one block, as the LL band of a picture that has nothing else."""
    picture = np.ascontiguousarray(_doubled(_doubled(values).T).T, np.int16)
    picture = np.pad(
        picture, [(0, int(side == 1)) for side in picture.shape], "edge"
    )  # for a level
    body = streams.parse(openjph(picture, 1)).parts[0].body
    bits = "".join(f"{byte:08b}"[last == 0xFF :] for last, byte in itertools.pairwise(b"\0" + body))
    header = re.match("110*10(1*)0", bits)  # one block, its zero planes, one pass, and Lblock
    length = int(bits[header.end() :][: 3 + len(header[1])], 2)
    return body[-1 - length : -1]  # the details take an empty packet


def _scan(shape):
    """Groups of four columns of a stripe, each as the places that it holds."""
    for top, left in itertools.product(range(0, shape[0], 4), range(0, shape[1], 4)):
        columns, rows = range(left, min(left + 4, shape[1])), range(top, min(top + 4, shape[0]))
        yield [(y, x) for x in columns for y in rows]


def refinement(values, plane, causal):
    """(SigProp's bytes, MagRef's, where SigProp finds something) for the plane below a cleanup."""
    ones, known = abs(values) >> plane - 1 & 1, abs(values) >> plane > 0
    significant, forward, backward = np.pad(known, 1), [], []
    for group in _scan(values.shape):
        signs = []
        for y, x in group:
            if known[y, x]:
                backward.append(int(ones[y, x]))
            elif significant[y : y + 3 - (causal and y % 4 == 3), x : x + 3].any():
                forward.append(int(ones[y, x]))
                significant[y + 1, x + 1] = ones[y, x]
                signs += [int(values[y, x] < 0)] * ones[y, x]
        forward += signs
    return (
        _pack(forward, lambda last, _: last == 0xFF) + b"\0",
        _pack(backward, lambda last, seven: last > 0x8F and seven == 0x7F, 0xFF)[::-1],
        significant[1:-1, 1:-1] & ~known,
    )


def _padded(segment, padding):
    suffix = segment[-1] << 4 | segment[-2] & 15
    return segment[:-suffix] + padding + segment[-suffix:]


def _passes(values, sets, zero_planes, causal, padding):
    """The bytes of each pass. Those before the first set are placeholders."""
    passes = []
    for plane, count in sets:
        passes += [b""] * (3 * (PLANES - zero_planes - plane) - len(passes))
        segment = _cleanup_segment(np.sign(values) * (abs(values) >> plane - 1))
        passes.append(_padded(segment, padding))
        passes += refinement(values, plane - 1, causal)[: count - 1] if count > 1 else []
    return passes


def _pass_count_code(count):
    if count < 6:
        return ["0", "10", "1100", "1101", "1110"][count - 1]
    return f"1111{count - 6:05b}" if count < 37 else f"111111111{count - 37:07b}"


def _stuffed_header(bits):
    header = []
    while bits or header[-1] == 0xFF:
        count = 7 if header[-1:] == [0xFF] else 8
        header.append(int(bits[:count].ljust(count, "0"), 2))
        bits = bits[count:]
    return bytes(header)


def one_block(values, sets, zero_planes=0, cuts=(), causal=False, padding=b""):
    """A signed 16-bit image of one block, with a new layer from each pass in `cuts`.

    A set is (the lowest plane that its cleanup pass holds, how many of its three passes it has).
    The first must be followed by a cut before the next cleanup pass, as T.814 asks.
    """
    passes = _passes(values, sets, zero_planes, causal, padding)
    first = next(i for i, data in enumerate(passes) if data)
    edges = [0, *sorted({cut for cut in cuts if 0 < cut < len(passes)}), len(passes)]
    body = b""
    for start, end in itertools.pairwise(edges):
        bits = "11" + ("" if start else "0" * zero_planes + "1") + _pass_count_code(end - start)
        bits += "0" if start else "1" * 11 + "0"  # Lblock becomes 14
        splits = [i for i in range(max(start, first) + 1, end) if i % 3 != 2]
        for a, b in itertools.pairwise([start, *splits, end]):
            bits += f"{sum(map(len, passes[a:b])):0{13 + (b - a).bit_length()}b}"
        body += _stuffed_header(bits) + b"".join(passes[start:end])
    stream = streams.parse(openjph(values.astype(np.int16), 1))
    struct.pack_into(">BH", stream[streams.COD], 1, 0, len(edges) - 1)
    stream[streams.COD][5] = 0  # levels
    stream[streams.COD][8] |= CAUSAL * causal
    stream[streams.QCD][:] = bytes([1 << 5, PLANES << 3])
    stream[CAP][4] |= 0x20 * (len(sets) > 1)
    stream.parts[0].body = body
    return bytes(stream)
