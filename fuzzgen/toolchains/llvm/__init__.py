"""Rust, and C and C++ with clang: raw profiles steer, and llvm-cov reports."""

from fuzzgen.toolchains.llvm.clang import Clang
from fuzzgen.toolchains.llvm.rust import Rust

__all__ = ["Clang", "Rust"]
