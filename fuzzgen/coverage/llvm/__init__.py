"""The Rust and clang toolchains. Raw profiles guide the fuzzer, and llvm-cov makes the reports."""

from fuzzgen.coverage.llvm.clang import Clang
from fuzzgen.coverage.llvm.rust import Rust

__all__ = ["Clang", "Rust"]
