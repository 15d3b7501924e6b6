"""The data model of cases and observations, with its JSON form and its text form.

The rest of fuzzgen imports these names from here, and never from the folder of one format. A new format can then extend
them without an edit to a released harness. `formats.py` has what differs between the formats.
"""

from fuzzgen.harness.v1.mismatch import excerpt, printable
from fuzzgen.harness.v1.records import (
    Json,
    decode_files,
    decode_program,
    dumps,
    encode_files,
    from_name,
    read_assets,
    to_name,
)
from fuzzgen.harness.v1.replay import (
    BASE_ENV,
    FIXTURE_TIME,
    FOLDER,
    MAX_DEPTH,
    Entry,
    Files,
    Order,
    Program,
    empty,
    with_parents,
)
from fuzzgen.harness.v2.actions import KEY_NAMES, MOUSE_BUTTONS, SIGNALS, Action, Keys, Mouse, Paste, Resize, Signal
from fuzzgen.harness.v2.grid import cells_of
from fuzzgen.harness.v2.mismatch import command_line, describe_action, differences, drawn, ending, explain
from fuzzgen.harness.v2.model import Case, Observation, Outcome, Step, without_styles
from fuzzgen.harness.v2.records import (
    decode_case,
    decode_observation,
    encode_awaited,
    encode_case,
    encode_inputs,
    encode_observation,
)
from fuzzgen.harness.v2.screen import MAX_SIZE, TRAITS, Area, Awaited, Mask, Screen, traits_of
from fuzzgen.harness.v2.styles import parse_look

__all__ = [
    "BASE_ENV", "FIXTURE_TIME", "FOLDER", "KEY_NAMES", "MAX_DEPTH", "MAX_SIZE", "MOUSE_BUTTONS", "SIGNALS", "TRAITS",
    "Action", "Area", "Awaited", "Case", "Entry", "Files", "Json", "Keys", "Mask", "Mouse", "Observation", "Order",
    "Outcome", "Paste", "Program", "Resize", "Screen", "Signal", "Step", "cells_of", "command_line", "decode_case",
    "decode_files", "decode_observation", "decode_program", "describe_action", "differences", "drawn", "dumps", "empty",
    "encode_awaited", "encode_case", "encode_files", "encode_inputs", "encode_observation", "ending", "excerpt",
    "explain", "from_name", "parse_look", "printable", "read_assets", "to_name", "traits_of", "with_parents",
    "without_styles",
]  # fmt: skip
