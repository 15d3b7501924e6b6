"""Rust, and C and C++ with clang: raw profiles steer, and llvm-cov reports."""

from fuzzgen.coverage.llvm.clang import Clang
from fuzzgen.coverage.llvm.rust import Rust

__all__ = ["Clang", "Rust"]
