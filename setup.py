"""The extensions. Everything else is in pyproject.toml."""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

C_FOLDERS = {"volume": "src/jp2sieve/volume/c", "j2k": "vendor/j2k/src"}  # in link order
INCLUDE_DIRS = ["vendor/j2k/include", *C_FOLDERS.values()]
# Without contraction, floating-point results are the same on every processor.
FLAGS = (
    ["/O2", "/std:c11"]
    if sys.platform == "win32"
    else ["-O3", "-g0", "-ffp-contract=off", "-fno-trapping-math", "-fno-math-errno"]
)


def files(folder, pattern):
    return sorted(path.as_posix() for path in Path(folder).glob(pattern))


HEADERS = [header for folder in INCLUDE_DIRS for header in files(folder, "*.h")]
C_SOURCES = [source for folder in C_FOLDERS.values() for source in files(folder, "*.c")]
LIBRARIES = [
    (
        name,
        {
            "sources": files(folder, "*.c"),
            "include_dirs": INCLUDE_DIRS,
            "cflags": FLAGS if sys.platform == "win32" else [*FLAGS, "-fvisibility=hidden"],
            "obj_deps": {"": HEADERS},
        },
    )
    for name, folder in C_FOLDERS.items()
]
EXTENSIONS = [
    Extension(
        ".".join(Path(source).with_suffix("").parts[1:]),
        [source],
        include_dirs=INCLUDE_DIRS,
        depends=HEADERS + C_SOURCES,
        extra_compile_args=FLAGS,
    )
    for source in files("src", "**/*.pyx")
]

setup(
    libraries=LIBRARIES,
    ext_modules=cythonize(
        EXTENSIONS,
        build_dir="build/cython",
        include_path=["src"],
        compiler_directives={"boundscheck": False, "wraparound": False, "cdivision": True},
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
