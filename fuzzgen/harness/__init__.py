"""The data model of cases and observations, with its JSON form and its text form.

The rest of fuzzgen imports these names from here, and never from the folder of one format. A new format can then extend
them without an edit to a released harness. `formats.py` has what differs between the formats.
"""

from fuzzgen.harness.v1.mismatch import command_line, differences, ending, excerpt, explain, printable
from fuzzgen.harness.v1.records import (
    Json,
    decode_case,
    decode_files,
    decode_observation,
    decode_program,
    dumps,
    encode_case,
    encode_files,
    encode_inputs,
    encode_observation,
    from_name,
    read_assets,
    to_name,
)
from fuzzgen.harness.v1.replay import (
    BASE_ENV,
    FIXTURE_TIME,
    FOLDER,
    MAX_DEPTH,
    Case,
    Entry,
    Files,
    Observation,
    Order,
    Outcome,
    Program,
    Step,
    empty,
    with_parents,
)

__all__ = [
    "BASE_ENV", "FIXTURE_TIME", "FOLDER", "MAX_DEPTH", "Case", "Entry", "Files", "Json", "Observation", "Order",
    "Outcome", "Program", "Step", "command_line", "decode_case", "decode_files", "decode_observation", "decode_program",
    "differences", "dumps", "empty", "encode_case", "encode_files", "encode_inputs", "encode_observation", "ending",
    "excerpt", "explain", "from_name", "printable", "read_assets", "to_name", "with_parents",
]  # fmt: skip
