"""A tiny program for each toolchain. Each prints "even" or "odd" for the number of its arguments."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from fuzzgen.task import Task

C = """#include <stdio.h>
int main(int argc, char **argv) {
    if (argc % 2)
        puts("even");
    else
        puts("odd");
    return 0;
}
"""
RUST = """fn main() {
    if std::env::args().count() % 2 == 1 {
        println!("even");
    } else {
        println!("odd");
    }
}
"""
CARGO_TOML = """[package]
name = "parity"
version = "0.1.0"
edition = "2018"
"""
GO = """package main

import "os"

func main() {
    if len(os.Args)%2 == 1 {
        os.Stdout.WriteString("even\\n")
    } else {
        os.Stdout.WriteString("odd\\n")
    }
}
"""


@dataclass(frozen=True)
class Sample:
    language: str
    files: Mapping[str, str]
    command: str
    executable: str = "parity"
    compiler: str = "gcc"

    def write(self, folder: Path) -> Task:
        """Writes the source into `folder`, and returns the task that builds it."""
        for name, text in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        build = {"command": self.command, "executable": self.executable, "compiler": self.compiler}
        task = {"name": "parity", "language": self.language, "source": {"path": folder}, "build": build}
        return Task.model_validate(task)


# By the toolchain's name in `TOOLCHAINS`.
SAMPLES = {
    "gcc": Sample("c", {"main.c": C}, "cc -o parity main.c"),
    "clang": Sample("c", {"main.c": C}, "cc -o parity main.c", compiler="clang"),
    "rust": Sample(
        "rust", {"Cargo.toml": CARGO_TOML, "src/main.rs": RUST}, "cargo build --release", "target/release/parity"
    ),
    "go": Sample("go", {"go.mod": "module parity\n\ngo 1.20\n", "main.go": GO}, "go build -o parity ."),
}
