"""Tags that let a maintainer leave out tests that a solver could not fairly be expected to pass."""

import difflib
import re
from collections.abc import Iterable

from fuzzgen.case import input_text
from fuzzgen.errors import InputError
from fuzzgen.harness import PLACEHOLDERS, Case, Files, Observation, Step, to_name
from fuzzgen.interface import Interface

DERIVED_TAGS = ("undocumented", "opaque", "argv0")
FORMAT_2_TAGS = ("terminal", "colour", "masked", "unordered", "roundtrip", "network")
CHALLENGE_TAG = "challenge"
_DIGEST = re.compile(rb"(?<![0-9A-Za-z])(?:0x)?([0-9a-f]{16,}|[0-9A-F]{16,})(?![0-9A-Za-z])")
_TEXT_BYTES = frozenset(b"\t\n\r\x1b" + bytes(range(0x20, 0x7F)))
MIN_NEW_BYTE_VALUES = 4  # a container format's magic number and checksum add more new byte values than this


def tags_for(case: Case, observation: Observation, interface: Interface, assets: Files) -> tuple[str, ...]:
    found = {
        "undocumented": any(_is_undocumented(step, interface) for step in case.steps),
        "opaque": is_opaque(case, observation, assets),
        "argv0": any(step.argv0 for step in case.steps),
    }
    # If the case was frozen before, its derived tags are stale results and not a user's choice.
    frozen_before = case.origin in case.tags
    given = [tag for tag in case.tags if tag not in DERIVED_TAGS or not frozen_before]
    derived = [tag for tag in DERIVED_TAGS if found[tag]]
    if not case.expecting(observation).fits_format_1:
        given = [tag for tag in given if tag not in FORMAT_2_TAGS]
        derived += _format_2_tags(case, observation)
    return tuple(dict.fromkeys([case.origin or "given", *given, *derived]))


def _format_2_tags(case: Case, observation: Observation) -> list[str]:
    screens = [screen for outcome in observation for screen in outcome.screens]
    rules = [outcome.rules for outcome in observation]
    found = {
        "terminal": case.has_terminal,
        "colour": any(screen.styles or "colours" in screen.mask.traits for screen in screens),
        "masked": any(each.mask.areas or each.mask.texts for each in screens) or any(each.masks for each in rules),
        "unordered": any(each.unordered for each in rules),
        "roundtrip": any(each.encoded for each in rules),
        "network": bool(case.serve) or PLACEHOLDERS[0] in input_text(case),
    }
    return [tag for tag in FORMAT_2_TAGS if found[tag]]


def _is_undocumented(step: Step, interface: Interface) -> bool:
    """Whether a step uses an option, a subcommand or a variable that neither the manual nor the help mentions."""
    command, _ = interface.locate(step.args)
    names = [*command.path, *map(to_name, step.env)]
    options = interface.documentation.undocumented([to_name(arg) for arg in step.args])
    return bool(options) or not all(map(interface.mentions, names))


def reject_misspelled_tags(tags: Iterable[str], tests: Iterable[Case]) -> None:
    """Raises InputError for a near miss of a derived tag, unless one of the tests has it.

    Any word may be a tag, so a typo would otherwise exclude nothing, silently.
    """
    known = (*DERIVED_TAGS, *FORMAT_2_TAGS, CHALLENGE_TAG)
    for tag in set(tags).difference(known, *(case.tags for case in tests)):
        if close := difflib.get_close_matches(tag.lower(), known, cutoff=0.8):
            raise InputError(f"--without {tag!r}: did you mean {close[0]!r}?")


def is_opaque(case: Case, observation: Observation, assets: Files) -> bool:
    """Returns whether an output holds binary data or a digest that is not simply a copy of the input."""
    given = input_text(case) + b"\0".join(case.fixture).replace(b"/", b"")  # the names of git objects are their ids
    for outcome in observation:
        files = (entry.data for name, entry in outcome.effects.items() if entry and b".git/" not in name)
        for data in (outcome.stdout, *outcome.messages, *files):
            opaque = _is_encoded(data, given) or any(_is_digest(digits, given) for digits in _DIGEST.findall(data))
            if opaque and not any(data in asset.data for asset in assets.values()):
                return True
    return False


def _is_encoded(data: bytes, given: bytes) -> bool:
    if data in given or (b"\0" not in data and data.decode(errors="ignore").encode() == data):
        return False
    non_text = set(data) - _TEXT_BYTES
    # Such input leaves few new byte values for the output to add.
    binary_input = len(set(given) - _TEXT_BYTES) > 64
    return len(non_text if binary_input else non_text - set(given)) >= MIN_NEW_BYTE_VALUES


def _is_digest(digits: bytes, given: bytes) -> bool:
    looks_random = len(set(digits)) >= 8 and not digits.isdigit() and b"0123" not in digits and b"0000" not in digits
    return looks_random and digits.lower() not in given.lower() and digits.lower().decode()[:16] not in given.hex()
