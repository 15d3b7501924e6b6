"""Describes a case in one short line, in which large or binary contents cannot crowd out the arguments."""

import re
from dataclasses import replace

from fuzzgen.harness import Case, dumps, encode_inputs, excerpt

CASE_WIDTH = 260
TEXT_WIDTH = 100  # of one argument, or one file's contents
HEX_BYTES = 12  # enough for a magic number and some flags
_BINARY = re.compile("[\x00-\x06\x0e-\x1a\x1c-\x1f\ufffd]")  # text may hold white space, bells and escape sequences


def as_text(data: bytes) -> str | None:
    """Returns None for binary data. A stray byte in what is otherwise text does not make it binary."""
    text = data.decode(errors="replace")
    return None if "\0" in text or len(_BINARY.findall(text)) > max(len(text) // 10, 1) else text


def describe_inputs(case: Case) -> str:
    """Returns JSON in the form in which cases are written, with long values shortened and the files last."""
    steps = tuple(
        replace(step, args=tuple(map(_shorten, step.args)), stdin=_shorten(step.stdin)) for step in case.steps
    )
    files = {name: replace(entry, data=_shorten(entry.data)) for name, entry in case.files.items()}
    inputs = encode_inputs(replace(case, steps=steps, files=files))
    return excerpt(dumps(dict(sorted(inputs.items(), key=lambda item: item[0] == "files"))), CASE_WIDTH)


def _shorten(data: bytes) -> bytes:
    text = as_text(data)
    if text is None:
        text = f"<{len(data):,} bytes, hex {data[:HEX_BYTES].hex()}{'...' if len(data) > HEX_BYTES else ''}>"
    elif len(text) > TEXT_WIDTH:
        text = f"{text[:TEXT_WIDTH]}...<{len(data):,} bytes>"
    return text.encode()
