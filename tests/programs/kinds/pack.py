#!/usr/bin/env python3
"""It splits runs at another length than the original does."""

import re
import sys
from pathlib import Path

MISTAKE = ""

mode, *names = sys.argv[1:]
data = Path(names[0]).read_bytes() if names else sys.stdin.buffer.read()
order = -1 if MISTAKE == "own format" else 1
if MISTAKE == "copy":
    result = data
elif MISTAKE == "copy with a signature":
    result = data[4:] if mode == "-d" else b"RLE\0" + data
elif mode == "-d":
    result = b"".join(pair[::order][1:] * pair[::order][0] for pair in re.findall(rb"(?s)..", data[4:]))
else:
    runs = (run[0] for run in re.finditer(rb"(?s)(.)\1{0,199}", data))
    result = b"RLE\0" + b"".join(bytes([len(run), run[0]])[::order] for run in runs)
if names[1:]:
    Path(names[1]).write_bytes(result)
else:
    sys.stdout.buffer.write(result)
