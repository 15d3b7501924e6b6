"""Finds, in the output of a failed build, the headers, libraries and tools that it could not find."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

MAX_MISSING = 40


class Kind(StrEnum):
    HEADER = "header"
    LIBRARY = "library"
    PKG_CONFIG = "pkg-config module"
    CMAKE = "CMake package"
    PROGRAM = "program"
    MACRO = "autoconf macro"
    GO = "Go package"


@dataclass(frozen=True)
class Missing:
    kind: Kind
    name: str

    def __str__(self) -> str:
        return f"the {self.kind} {self.name}"


# In each pattern, NAME stands for what is missing, with or without quotes.
_MESSAGES: dict[Kind, tuple[str, ...]] = {
    Kind.HEADER: (
        r"fatal error: NAME: No such file or directory",  # gcc
        r"fatal error: NAME file not found",  # clang
        r"ERROR: \S+ header NAME not (?:found|usable)",  # Meson
    ),
    Kind.LIBRARY: (
        r"(?:cannot find|unable to find library) -lNAME",  # the linkers
        r"could not find native static library NAME",  # rustc
        r"ERROR: \S+ (?:shared or static |static )?library NAME not found",  # Meson
        r"Unable to find lib(?=clang)NAME",  # bindgen
    ),
    Kind.PKG_CONFIG: (
        r"No package NAME found",
        r"Package NAME, required by \S+ not found",
        r"Package NAME was not found in the pkg-config search path",
        r"The system library NAME required by crate",
        r"ERROR: Dependency (?:lookup for )?NAME (?:not found|with method)",  # Meson
    ),
    Kind.CMAKE: (
        r"CMake Error.*\n\s+Could NOT find NAME",
        r"CMake Error.*\n(?:(?!CMake ).*\n){0,6}?\s+Could not find a package configuration file provided by\s+NAME",
    ),
    Kind.PROGRAM: (
        r"(?:\d|sh): NAME: (?:command )?not found",  # the shells
        r"(?:make(?:\[\d+\])?|env): NAME: (?:No such file or directory|Command not found)",
        r"ERROR: Program NAME not found",  # Meson
        r"Can't exec NAME: No such file",  # autoreconf
        r"exec: NAME: executable file not found",  # Go
        r"linker NAME not found",  # rustc
        r"is NAME not installed\?",  # the crate cmake
        r"[Ff]ailed to find tool NAME",  # the crate cc
        r"Could not find (?=`protoc`)NAME",  # prost
        r"The (?=pkg-config)NAME (?:command|script) could not be found",
    ),
    Kind.MACRO: (
        r"(?:possibly undefined macro|undefined or overquoted macro): NAME",
        r"configure: line \d+: `\s*(?=[A-Z]+_[A-Z_]+\()NAME",  # a macro that was left in the script
    ),
    Kind.GO: (r"cannot find package NAME in any of",),
}
# configure reports many things as absent. Only the checks just before its error matter.
_LAST_CHECKS = re.compile(r"(?:^checking .*\.\.\. (?:no|not found)\n){1,4}(?=configure: error)", re.MULTILINE)
_CHECKS: dict[Kind, tuple[str, ...]] = {
    Kind.HEADER: (r"checking for (?=\S+\.h(?:pp)?\.\.\.)NAME\.\.\.",),
    Kind.LIBRARY: (r" in -lNAME\.\.\.",),
}
_NAME = r"""[`'"‘]?(?:/usr/bin/|/bin/)?(\w(?:[\w+./~-]{0,200}[\w+])?)[`'"’]?"""  # noqa: RUF001


def find_missing(output: str) -> list[Missing]:
    last_checks = "".join(_LAST_CHECKS.findall(output))
    found = [*_matches(_MESSAGES, output), *_matches(_CHECKS, last_checks)]
    return list(dict.fromkeys(found))[:MAX_MISSING]


def _matches(messages: dict[Kind, tuple[str, ...]], text: str) -> Iterator[Missing]:
    for kind, patterns in messages.items():
        for pattern in patterns:
            for match in re.finditer(pattern.replace("NAME", _NAME), text):
                yield Missing(kind, match[1])
