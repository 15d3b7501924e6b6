# Every toolchain that fuzzgen can instrument: gcc, clang and LLVM, Rust, and Go. See README.md beside this file.
#
# BASE is a Debian with Go 1.20 or later in its archive, which means 13 (trixie) or later.
ARG BASE=debian:trixie-slim
FROM $BASE

# Rust's profiles can be read only by the tools of its own LLVM, whose version need not be clang's.
RUN apt-get update \
    && export DEBIAN_FRONTEND=noninteractive \
    && apt-get install -y --no-install-recommends \
        build-essential clang libclang-rt-dev llvm cargo rustc golang-go \
        autoconf automake bison cmake flex libtool meson ninja-build pkgconf ca-certificates git \
    && rust_llvm=$(rustc -vV | sed -n 's/^LLVM version: \([0-9]*\).*/\1/p') \
    && apt-get install -y --no-install-recommends "llvm-$rust_llvm" "libclang-rt-$rust_llvm-dev" \
    && apt-get clean \
    && rm -rf /var/lib/apt/lists/*
