"""Tells whether two results may differ only by chance: in their dates, times and the like, or in the order of lines."""

from fuzzgen.harness import KINDS, PLACES, Observation, Outcome, Rules, TextMask, apply_rules, texts_at

MAX_BYTES = 64 << 10  # of a result that is examined
_PLAIN_NUMBERS = ("process id", "measurement")
_BLURRED_KINDS = [kind for kind in KINDS if kind not in _PLAIN_NUMBERS]
_EVERY_RULE = Rules(
    masks=tuple((place, TextMask(kind)) for place in PLACES for kind in _BLURRED_KINDS),
    unordered=tuple(place for place in PLACES if place != "names"),
)


def may_differ_by_chance(first: Observation, second: Observation) -> bool:
    if list(map(_outline, first)) != list(map(_outline, second)):
        return False
    pairs = [pair for pair in zip(first, second, strict=True) if pair[0] != pair[1]]
    if any(_has_line_of_its_own(one.stdout, other.stdout) for one, other in pairs):
        return False
    return all(_is_small(one) and _blurred(one) == _blurred(other) for one, other in pairs)


def _has_line_of_its_own(text: bytes, other: bytes) -> bool:
    """A quick check of the first line that the other text lacks. Masking all of a text takes milliseconds."""
    other_lines = set(other.split(b"\n"))
    line = next((line for line in text.split(b"\n") if line not in other_lines), None)
    return line is not None and not any(KINDS[kind].search(line) for kind in _BLURRED_KINDS)


def _outline(outcome: Outcome) -> tuple[int, ...]:
    return outcome.status, outcome.stdout.count(b"\n"), outcome.stderr.count(b"\n"), len(outcome.effects)


def _is_small(outcome: Outcome) -> bool:
    return sum(len(text) for place in PLACES for text in texts_at(outcome, place)) < MAX_BYTES


def _blurred(outcome: Outcome) -> Outcome:
    return apply_rules(outcome, _EVERY_RULE)
