"""Taking codestreams apart and putting them together, for what our encoders will not write."""

import struct
from dataclasses import dataclass, field

SOC, SIZ, COD, COC, QCD, QCC = 0xFF4F, 0xFF51, 0xFF52, 0xFF53, 0xFF5C, 0xFF5D
POC, PPM, PPT, SOT, SOD = 0xFF5F, 0xFF60, 0xFF61, 0xFF90, 0xFF93
EOC = b"\xff\xd9"


@dataclass
class TilePart:
    tile: int
    number: int
    count: int
    segments: list
    body: bytes
    length: int | None = None  # Psot, if it is not to be the true one

    def __bytes__(self):
        rest = join_segments(self.segments) + struct.pack(">H", SOD) + self.body
        length = 12 + len(rest) if self.length is None else self.length
        return struct.pack(">HHHIBB", SOT, 10, self.tile, length, self.number, self.count) + rest


@dataclass
class Stream:
    segments: list  # of [marker, contents]
    parts: list = field(default_factory=list)
    end: bytes = EOC

    def __bytes__(self):
        parts = b"".join(map(bytes, self.parts))
        return struct.pack(">H", SOC) + join_segments(self.segments) + parts + self.end

    def __getitem__(self, marker):
        return next(contents for found, contents in self.segments if found == marker)


def join_segments(segments):
    return b"".join(struct.pack(">HH", marker, len(data) + 2) + data for marker, data in segments)


def split_segments(data, at, last):
    segments = []
    while (header := struct.unpack_from(">HH", data, at))[0] != last:
        segments.append([header[0], bytearray(data[at + 4 : at + 2 + header[1]])])
        at += 2 + header[1]
    return segments, at


def parse(data):
    segments, at = split_segments(data, data.index(b"\xff\x4f\xff\x51") + 2, SOT)
    stream = Stream(segments)
    while data[at : at + 2] != EOC:
        tile, length, number, count = struct.unpack_from(">HIBB", data, at + 4)
        segments, sod = split_segments(data, at + 12, SOD)
        stream.parts.append(TilePart(tile, number, count, segments, data[sod + 2 : at + length]))
        at += length
    return stream


def resized(data, size, tile_size=None):
    """The stream, claiming another (height, width)."""
    stream = parse(data)
    struct.pack_into(">II", stream[SIZ], 2, *size[::-1])
    struct.pack_into(">II", stream[SIZ], 18, *(tile_size or size)[::-1])
    return stream


def with_packed_headers(data, marker):
    """Move the packet headers of a stream that has SOP and EPH into PPM or PPT segments."""
    stream, in_main_header = parse(data), b""
    for part in stream.parts:
        packets = [(p[:4], *p[4:].partition(b"\xff\x92")) for p in part.body.split(b"\xff\x91")[1:]]
        headers = b"".join(header + eph for _, header, eph, _ in packets)
        part.body = b"".join(b"\xff\x91" + sop + body for sop, _, _, body in packets)
        in_main_header += struct.pack(">I", len(headers)) + headers
        if marker == PPT:
            part.segments += [[PPT, b"\0" + headers[:5]], [PPT, b"\1" + headers[5:]]]
    if marker == PPM:
        stream.segments += [[PPM, b"\1" + in_main_header[9:]], [PPM, b"\0" + in_main_header[:9]]]
    return bytes(stream)


def with_second_tile_of(first, second):
    """The first stream, with the other's second tile and its coding parameters."""
    stream, other = parse(first), parse(second)
    stream.parts[1] = other.parts[1]
    stream.parts[1].segments += [[COD, other[COD]], [QCD, other[QCD]]]
    return bytes(stream)


def box(kind, contents, length=None):
    if length == 1:
        return struct.pack(">I4sQ", 1, kind, len(contents) + 16) + contents
    return struct.pack(">I4s", len(contents) + 8 if length is None else length, kind) + contents


def wrap(codestream, colour_space=16, header_boxes=b"", length=None):
    """A JP2 file around a codestream."""
    size = parse(codestream)[SIZ]
    width, height = struct.unpack_from(">II", size, 2)
    image_header = struct.pack(">II", height, width) + size[34:37] + b"\7\0\0"
    colour = box(b"colr", struct.pack(">BBBI", 1, 0, 0, colour_space))
    return (
        box(b"jP  ", b"\r\n\x87\n")
        + box(b"ftyp", b"jp2 \0\0\0\0jp2 ")
        + box(b"jp2h", box(b"ihdr", image_header) + colour + header_boxes)
        + box(b"jp2c", codestream, length)
    )


def palette_boxes(palette):
    """For a (entries, columns) uint8 palette on component 0."""
    entries, columns = palette.shape
    table = struct.pack(">HB", entries, columns) + b"\7" * columns + palette.tobytes()
    mapping = b"".join(struct.pack(">HBB", 0, 1, column) for column in range(columns))
    return box(b"pclr", table) + box(b"cmap", mapping)


def definition_box(*rows):
    return box(b"cdef", struct.pack(f">{1 + 3 * len(rows)}H", len(rows), *sum(rows, ())))
