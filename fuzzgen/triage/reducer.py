"""Delta debugging on a case: removes parts while a predicate holds. Deterministic, and bounded in its work.

Text is cut only at lines and words, and short text not at all, so that a test stays readable.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from fuzzgen.case import case_id, case_size
from fuzzgen.harness import Action, Case, Keys

SHORT_TEXT = 24  # bytes
SHORT_TEXT_WITH_INTENT = 160
SMALLEST_CUT = 16  # bytes of binary data
MAX_PIECES = 1024  # a text with more lines is cut into groups of lines, until it is short enough
# A candidate that is no smaller, or has failed before, costs no call but takes time to build.
MAX_SKIPPED = 4096
MAX_SKIPPED_BYTES = 256 << 20

Part = TypeVar("Part")


class _Stop(Exception):
    """A limit has been reached, or the caller has asked to stop."""


def reduce_case(
    case: Case,
    still_good: Callable[[Case], bool],
    calls: int,
    preserve_intent: bool = False,
    should_stop: Callable[[], bool] = lambda: False,
) -> Case:
    """Returns the smallest case found for which `still_good` holds, and calls that at most `calls` times.

    With `preserve_intent`, command lines stay whole, and so do longer texts.
    `should_stop` is asked before each candidate.
    """
    reducer = _Reducer(case, still_good, calls, preserve_intent, should_stop)
    try:
        before = None
        while before is not reducer.best:
            before = reducer.best
            reducer.drop_routes()
            if case.is_live:  # its files stay, as they are what it shows, serves or watches
                reducer.drop_actions()
                continue
            reducer.drop_parts()
            reducer.cut_texts(_lines)
            reducer.cut_texts(_words)
    except _Stop:
        pass
    return reducer.best


class _Reducer:
    def __init__(
        self,
        case: Case,
        still_good: Callable[[Case], bool],
        calls: int,
        preserve_intent: bool,
        should_stop: Callable[[], bool],
    ) -> None:
        self.best = case
        self._still_good = still_good
        self._calls = calls
        self._should_stop = should_stop
        self._failed_ids: set[str] = set()
        self._skipped = 0
        self._skipped_bytes = 0
        self._preserve_intent = preserve_intent

    def drop_parts(self) -> None:
        self._delete(self.best.steps, lambda steps: replace(self.best, steps=tuple(steps)), at_least=1)
        if not (self.best.times or self.best.hardlinks or self.best.fifos):  # these refer to its files
            self._delete(sorted(self.best.files.items()), lambda files: replace(self.best, files=dict(files)))
        for index in range(0 if self._preserve_intent else len(self.best.steps)):
            for field, nothing in (("stdin", b""), ("tty", ()), ("argv0", None)):
                self._consider(self._with(index, field, nothing))
            self._delete(sorted(self.best.steps[index].env.items()), partial(self._with_env, index))
            self._drop_args(index)

    def drop_routes(self) -> None:
        if service := self.best.serve:
            self._delete(service.routes, lambda kept: replace(self.best, serve=replace(service, routes=(*kept,))), 1)

    def drop_actions(self) -> None:
        """A step without a terminal keeps one action, or it would have to end by itself."""
        for index in range(0 if self._preserve_intent else len(self.best.steps)):
            step = self.best.steps[index]
            self._delete(step.actions, partial(self._with_actions, index), at_least=0 if step.terminal else 1)
            self._delete(sorted(self.best.steps[index].env.items()), partial(self._with_env, index))
            self._drop_args(index)
            for position, action in enumerate(self.best.steps[index].actions):
                if isinstance(action, Keys) and len(set(action.keys)) == 1:  # a word stays whole
                    self._delete(action.keys, partial(self._with_keys, index, position), at_least=1)

    def _with_actions(self, index: int, actions: list[Action]) -> Case:
        return self._with(index, "actions", tuple(actions))

    def _with_keys(self, index: int, position: int, keys: list[str]) -> Case:
        actions = self.best.steps[index].actions
        return self._with_actions(index, [*actions[:position], Keys(tuple(keys)), *actions[position + 1 :]])

    def cut_texts(self, split: Callable[[bytes], list[bytes]]) -> None:
        for text, put in sorted(texts(self.best), key=lambda found: -len(found[0])):
            if len(text) > (SHORT_TEXT_WITH_INTENT if self._preserve_intent else SHORT_TEXT):
                self._delete(split(text), lambda parts, put=put: put(self.best, b"".join(parts)), at_least=1)  # type: ignore[misc]

    def _drop_args(self, index: int) -> None:
        """Tries to remove each argument alone, and together with the next, which may be its value."""
        position = 0
        while position < len(args := self.best.steps[index].args):
            widths = (2, 1) if args[position].startswith(b"-") else (1, 2)
            if not any(
                self._consider(self._with(index, "args", args[:position] + args[position + n :])) for n in widths
            ):
                position += 1

    def _delete(self, parts: Sequence[Part], build: Callable[[list[Part]], Case], at_least: int = 0) -> None:
        """Tries to delete halves, then quarters, and so on down to single parts, from the end first."""
        left = list(parts)
        width = max(len(parts) // (1 + at_least), 1)
        while width:
            end = len(left)
            needed: list[Part] = []  # the parts just after `end`, if they could not be deleted
            while end > 0:
                start = max(end - width, 0)
                if left[start:end] != needed:  # deleting equal neighbours gives the same candidate
                    needed = left[start:end]
                    rest = left[:start] + left[end:]
                    if len(rest) >= at_least and self._consider(build(rest)):
                        left = rest
                        needed = []
                end = start
            width = min(width // 2, len(left))

    def _consider(self, candidate: Case) -> bool:
        has_skipped_too_much = self._skipped >= MAX_SKIPPED or self._skipped_bytes >= MAX_SKIPPED_BYTES
        if self._calls <= 0 or has_skipped_too_much or self._should_stop():
            raise _Stop
        size = case_size(candidate)
        if size >= case_size(self.best):
            self._skipped += 1
            return False
        id = case_id(candidate)
        if id in self._failed_ids:
            self._skipped += 1
            self._skipped_bytes += size
            return False
        self._calls -= 1
        if not self._still_good(candidate):
            self._failed_ids.add(id)
            return False
        self.best = candidate
        return True

    def _with(self, index: int, field: str, value: Any) -> Case:
        return _with_field(index, field, self.best, value)

    def _with_env(self, index: int, env: list[tuple[bytes, bytes]]) -> Case:
        return self._with(index, "env", dict(env))


def texts(case: Case) -> Iterator[tuple[bytes, Callable[[Case, bytes], Case]]]:
    """Each file, stdin and argument, with a function that returns a case with another text in its place."""
    for name, entry in case.files.items():
        if entry.kind == "file":
            yield entry.data, partial(_with_file, name)
    for index, step in enumerate(case.steps):
        yield step.stdin, partial(_with_field, index, "stdin")
        for position, arg in enumerate(step.args):
            yield arg, partial(_with_arg, index, position)


def _with_field(index: int, field: str, case: Case, value: Any) -> Case:
    steps = list(case.steps)
    steps[index] = replace(steps[index], **{field: value})
    return replace(case, steps=tuple(steps))


def _with_arg(index: int, position: int, case: Case, arg: bytes) -> Case:
    args = case.steps[index].args
    return _with_field(index, "args", case, (*args[:position], arg, *args[position + 1 :]))


def _with_file(name: bytes, case: Case, data: bytes) -> Case:
    return replace(case, files={**case.files, name: replace(case.files[name], data=data)})


def _lines(text: bytes) -> list[bytes]:
    if b"\0" not in text:
        lines = text.splitlines(keepends=True)
        group = max(math.ceil(len(lines) / MAX_PIECES), 1)
        return [b"".join(lines[start : start + group]) for start in range(0, len(lines), group)]
    width = max(len(text) // 64, SMALLEST_CUT)
    return [text[start : start + width] for start in range(0, len(text), width)]


def _words(text: bytes) -> list[bytes]:
    return [text] if b"\0" in text or len(text) > 4096 else re.findall(rb"\s+|\S+[ \t]*", text)
