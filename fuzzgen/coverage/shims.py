"""Wrapper scripts for C and C++ compilers, which add our flags whatever the build system does."""

import shlex
from collections.abc import Sequence
from datetime import datetime

OPTIMIZATION_VARIABLE = "FUZZGEN_OPTIMIZATION"  # flags that follow all others, for a build that fails at -O0
AUTO_INIT_FLAGS = ("-ftrivial-auto-var-init=pattern", "-O0", "-fno-lto", "-Wp,-U_FORTIFY_SOURCE")


def compiler_shim(compiler: str, flags: Sequence[str], without: Sequence[str] = ()) -> str:
    """Returns a script that runs `compiler` with `flags` last, where they take precedence.

    Arguments that match a pattern in `without` are dropped.
    """
    drop_arguments = f'for word; do shift; case $word in {"|".join(without)}) ;; *) set -- "$@" "$word" ;; esac; done\n'
    command = f'exec {shlex.quote(compiler)} "$@" {shlex.join(flags)} ${OPTIMIZATION_VARIABLE}\n'
    return f"#!/bin/sh\n{drop_arguments if without else ''}{command}"


def clock_flags(build_time: datetime) -> list[str]:
    """Returns flags that fix the date and time macros, which not every compiler takes from SOURCE_DATE_EPOCH."""
    stamp = build_time.ctime()  # "Tue Mar 14 09:26:53 2023", whatever the locale
    macros = {"__DATE__": stamp[4:11] + stamp[20:], "__TIME__": stamp[11:19], "__TIMESTAMP__": stamp}
    definitions = [flag for name, text in macros.items() for flag in (f"-U{name}", f'-D{name}="{text}"')]
    return ["-Wno-builtin-macro-redefined", *definitions]


def counter_flags(threaded: bool) -> tuple[str, ...]:
    """Returns the flag for atomic counters if the program has threads.

    Threads lose non-atomic updates, which corrupts the derived counts. Atomic ones can make a run ten times slower.
    """
    return ("-fprofile-update=atomic",) if threaded else ()
