"""Seeds that repair a case: from the error message that it caused, or by supplying a file that it looked for."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence

from fuzzgen.executor import Execution
from fuzzgen.harness import FOLDER, Case, Entry
from fuzzgen.proposers.search.argument_mutators import insert_option
from fuzzgen.proposers.search.mutable_case import MutableCase
from fuzzgen.proposers.search.mutation_context import MutationContext, random_input

MAX_REPAIRS = 8  # of each kind, for one case
SEPARATORS = (b"|", b"\t", b",", b";", b":", b"=")
RECORD_SHAPES = ("wn", "nw", "wnn", "ww", "wwn", "nww")  # of words and numbers
RECORD_VALUES = ((b"pears", b"12"), (b"apples", b"3"), (b"pears", b"250"))  # one word is repeated, as keys may be

_ASKS_FOR_OPTION = re.compile(rb"(?i)requir|must|missing|specify|need|provide|use ")
_ALTERNATIVES = re.compile(
    rb"(?i)(?:possible values|valid \w+|one of|expected|must be|choose from|supported \w+)\W(.+)"
)


def repair_from_message(execution: Execution, context: MutationContext) -> Iterator[MutableCase]:
    """Adds an option that the message asks for, or puts a value that it lists in place of the one that it quotes."""
    last = execution.observation[-1]
    message = re.split(rb"(?i)usage", (last.stderr or last.stdout)[:600])[0]
    case = execution.case
    args = case.steps[-1].args
    if _ASKS_FOR_OPTION.search(message):
        mutable = MutableCase(case)
        known = context.dictionary.by_name
        wanted = [name for name in re.findall(rb"(?<![\w-])--?\w[\w-]*", message) if name in known and name not in args]
        for name in list(dict.fromkeys(wanted))[:MAX_REPAIRS]:
            insert_option(mutable, context, known[name])
            yield MutableCase(mutable.case())
    if alternatives := _ALTERNATIVES.search(message):
        quoted = [at for at, arg in enumerate(args) if arg[:1] not in (b"-", b"") and arg in message]
        for word in re.findall(rb"[\w.+-]+", alternatives[1])[:MAX_REPAIRS]:
            mutable = MutableCase(case)
            if quoted:
                mutable.args[quoted[-1]] = word
            else:
                slot = mutable.random_slot(context.rng)
                mutable[slot] = mutable[slot].rstrip() + b" " + word
            yield mutable
    yield from _with_delimited_records(case, message, context)


def _with_delimited_records(case: Case, message: bytes, context: MutationContext) -> Iterator[MutableCase]:
    """If the message quotes a line of the input, tries words and numbers between each separator of the source."""
    original = MutableCase(case)
    first_lines = {slot: original[slot].partition(b"\n")[0] for slot in original.slots() if not isinstance(slot, int)}
    quoted = [slot for slot, line in first_lines.items() if line.strip() and line in message]
    separators = [each for each in SEPARATORS if each in context.dictionary.characters.items]
    for slot, separator, shape in itertools.product(quoted[:1], separators, RECORD_SHAPES):
        mutable = MutableCase(case)
        rows = ([word if field == "w" else number for field in shape] for word, number in RECORD_VALUES)
        mutable[slot] = b"".join(separator.join(row) + b"\n" for row in rows)
        yield mutable


def supply_files(case: Case, names: Sequence[bytes], context: MutationContext) -> Iterator[MutableCase]:
    """Gives the case each file that it did not find: with the likeliest content, with other inputs, and as a folder."""
    for name in names[:MAX_REPAIRS]:
        named = context.dictionary.inputs.for_file_name(name)
        contents = [*([named.data] if named else []), random_input(context), random_input(context)]
        entries = [Entry(data=data) for data in contents]
        for entry in entries if os.path.splitext(name)[1] else [*entries, FOLDER]:
            mutable = MutableCase(case)
            mutable.files[name] = entry
            yield mutable
