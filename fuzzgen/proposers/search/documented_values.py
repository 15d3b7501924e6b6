"""The values that the docs and the examples give to each option."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from fuzzgen.harness import from_name
from fuzzgen.options import Option
from fuzzgen.proposers.search.examples import Invocation
from fuzzgen.proposers.search.interleave import interleave

MAX_VALUES = 16  # of one option
MAX_STORED = 200
MIN_SHARED_PLACEHOLDER = 4  # characters. Options whose values are both called N need not take the same ones.

# An option, and then a quoted text or a word with a digit. A word without one may be a placeholder or prose.
_OPTION_AND_VALUE = re.compile(r"""(?<![\w-])(--?[A-Za-z][\w-]*)[ =](?:'([^'\n]{1,40})'|([^\s<\[`'"]*\d[^\s`'"]*))""")


class DocumentedValues:
    def __init__(self, invocations: Sequence[Invocation]) -> None:
        self._by_name: dict[bytes, list[bytes]] = defaultdict(list)
        self._names_by_placeholder: dict[str, list[str]] = defaultdict(list)
        self._add(pair for call in invocations for pair in _in_command(call.args))

    def learn(self, documentation: str, options: Iterable[Option]) -> None:
        """Adds the values that stand in the text itself, as in "-f 1,3"."""
        found = _OPTION_AND_VALUE.findall(documentation)
        self._add((from_name(name), from_name(quoted or word.rstrip(".,;)]"))) for name, quoted, word in found)
        for option in options:
            if option.value and len(option.value) >= MIN_SHARED_PLACEHOLDER:
                self._names_by_placeholder[option.value].append(option.name)

    def of(self, option: Option) -> list[bytes]:
        """Its own values, and then those of the options whose value has the same name. Unlike values come first."""
        names = (option.name, *option.aliases, *self._names_by_placeholder.get(option.value or "", ()))
        values = (value for name in names for value in self._by_name.get(from_name(name), ()))
        return _varied_first(dict.fromkeys(values))[:MAX_VALUES]

    def _add(self, pairs: Iterable[tuple[bytes, bytes]]) -> None:
        for name, value in pairs:
            known = self._by_name[name]
            if value and value not in known and len(known) < MAX_STORED and not re.match(rb"--?[A-Za-z]|-$", value):
                known.append(value)


def _varied_first(values: Iterable[bytes]) -> list[bytes]:
    """Takes one value of each shape in turn. Values have the same shape if they use the same signs."""
    by_shape: dict[frozenset[int], list[bytes]] = defaultdict(list)
    for value in values:
        by_shape[frozenset(re.sub(rb"\w", b"", value))].append(value)
    return list(interleave(*by_shape.values()))


def _in_command(args: Sequence[bytes]) -> Iterator[tuple[bytes, bytes]]:
    for arg, following in zip(args, (*args[1:], b""), strict=False):
        name, _, attached = arg.partition(b"=")
        if name.startswith(b"-"):
            yield name, attached or following
