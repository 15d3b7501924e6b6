"""Scripts that stand in for a C or C++ compiler, so that no build system can leave our flags out."""

import shlex
from collections.abc import Sequence
from datetime import datetime

FILL = ("-ftrivial-auto-var-init=pattern", "-O0", "-fno-lto", "-Wp,-U_FORTIFY_SOURCE")


def compiler_shim(compiler: str, flags: Sequence[str], without: Sequence[str] = ()) -> str:
    """Runs `compiler` with `flags` last, where they win, and with no argument that matches a pattern in `without`."""
    sift = f'for word; do shift; case $word in {"|".join(without)}) ;; *) set -- "$@" "$word" ;; esac; done\n'
    return f'#!/bin/sh\n{sift if without else ""}exec {shlex.quote(compiler)} "$@" {shlex.join(flags)}\n'


def clock_flags(moment: datetime) -> list[str]:
    """Fixes the preprocessor's clock, which not every compiler takes from SOURCE_DATE_EPOCH."""
    stamp = moment.ctime()  # "Tue Mar 14 09:26:53 2023", whatever the locale
    macros = {"__DATE__": stamp[4:11] + stamp[20:], "__TIME__": stamp[11:19], "__TIMESTAMP__": stamp}
    definitions = [flag for name, text in macros.items() for flag in (f"-U{name}", f'-D{name}="{text}"')]
    return ["-Wno-builtin-macro-redefined", *definitions]


def counter_flags(threaded: bool) -> tuple[str, ...]:
    """Threads lose plain counts, which spoils those derived from them. Atomic ones can make a run ten times slower."""
    return ("-fprofile-update=atomic",) if threaded else ()
