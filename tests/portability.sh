#!/usr/bin/env bash
# Usage: tests/portability.sh SEEDS BUILD
# All the C is strict C11 without warnings under GCC and Clang, and NEON agrees with the plain code.
# Needs Debian's clang, gcc-aarch64-linux-gnu and qemu-user.
set -euo pipefail
seeds=$(realpath "$1")
build=$(realpath -m "$2")
cd "$(dirname "$0")/.."
mkdir -p "$build"

sources=(vendor/j2k/src/*.c src/jp2sieve/volume/c/*.c)
flags=(-std=c11 -Wall -Wextra -Wvla -pedantic -Werror)
flags+=(-Ivendor/j2k/{include,src,tests} -Isrc/jp2sieve/volume/c)

for source in "${sources[@]}"; do # some of GCC's warnings come from its optimiser
  gcc "${flags[@]}" -O3 -S "$source" -o "$build/discarded.s"
done
for target in x86_64-linux-gnu aarch64-linux-gnu; do
  clang --target=$target "${flags[@]}" -fsyntax-only "${sources[@]}"
done

make -s -C vendor/j2k test-arm BUILD="$build" SEEDS="$seeds"
aarch64-linux-gnu-gcc "${flags[@]}" -O1 -static tests/volume_kernels.c "${sources[@]}" -lm \
  -o "$build/volume_kernels"
qemu-aarch64 "$build/volume_kernels" "$seeds"/*
