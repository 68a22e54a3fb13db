"""OpenJPEG's own interface, for what imagecodecs does not offer, and Grok's command."""

import ctypes
import functools
import os
import re
import subprocess
import tempfile
from pathlib import Path

import imagecodecs

_PARAMETER_BYTES = 1 << 14  # more than opj_dparameters_t, whose first field is the reduction
_CODESTREAM, _JP2 = 0, 2


class RefusedError(Exception):
    pass


@functools.cache
def _openjpeg():
    """The copy in imagecodecs' Linux wheel."""
    (path,) = (Path(imagecodecs.__file__).parents[1] / "imagecodecs.libs").glob("libopenjp2*")
    library = ctypes.CDLL(path)
    library.opj_create_decompress.restype = ctypes.c_void_p
    library.opj_stream_create_default_file_stream.restype = ctypes.c_void_p
    return library


def openjpeg(path, reduce=0, region=None, decode=True):
    """Decode a file to OpenJPEG's own 32-bit planes, and drop them."""
    library, image = _openjpeg(), ctypes.c_void_p()
    with Path(path).open("rb") as file:
        kind = _CODESTREAM if file.read(1) == b"\xff" else _JP2
    codec = ctypes.c_void_p(library.opj_create_decompress(kind))
    stream = ctypes.c_void_p(library.opj_stream_create_default_file_stream(os.fsencode(path), 1))
    parameters = (ctypes.c_uint32 * (_PARAMETER_BYTES // 4))()
    library.opj_set_default_decoder_parameters(parameters)
    parameters[0] = reduce
    is_good = library.opj_setup_decoder(codec, parameters)
    is_good = is_good and library.opj_read_header(stream, codec, ctypes.byref(image))
    if is_good and region:
        top, left, bottom, right = region
        is_good = library.opj_set_decode_area(codec, image, left, top, right, bottom)
    is_good = is_good and (not decode or library.opj_decode(codec, stream, image))
    library.opj_image_destroy(image)
    library.opj_stream_destroy(stream)
    library.opj_destroy_codec(codec)
    if not is_good:
        raise RefusedError(f"OpenJPEG cannot decode {path}")


def grok_seconds(folder, threads=1):
    """For all files of a folder, by Grok's own clock: without start-up, with writing raw files."""
    with tempfile.TemporaryDirectory() as out:
        command = ["grk_decompress", "-y", folder, "-a", out, "-O", "raw", "-H", str(threads), "-v"]
        log = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    each = float(re.search(r"decompress time: ([\d.]+) ms", log)[1])
    return each * len(list(folder.iterdir())) / 1000
