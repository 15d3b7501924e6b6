"""Compares two suites."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass

from fuzzgen import markdown
from fuzzgen.coverage.model import Share
from fuzzgen.harness import Json, command_line, explain, from_name, printable
from fuzzgen.suite.folder import SHARES, Suite, Test

DEFAULT_DROP_REASON = "other tests reach all that it did, or the old suite was not given as --corpus"
MAX_MARKDOWN_CHANGES = 30  # per kind of change, because a pull request comment has a size limit


@dataclass(frozen=True)
class Change:
    id: str
    name: str
    detail: str  # an added test's command, the reason for a dropped test, or a changed test's diff


@dataclass(frozen=True)
class SuiteDiff:
    task: str
    changes: Mapping[str, list[Change]]  # by kind: "added", "dropped" or "changed"
    unchanged: int
    coverage: Mapping[str, tuple[Share, Share]]

    @property
    def summary(self) -> str:
        counts = [f"{len(changes):,} {kind}" for kind, changes in self.changes.items()]
        return ", ".join([*counts, f"{self.unchanged:,} unchanged"])

    def as_json(self) -> dict[str, Json]:
        changes = {kind: list(map(asdict, changes)) for kind, changes in self.changes.items()}
        coverage = {kind: {"old": asdict(old), "new": asdict(new)} for kind, (old, new) in self.coverage.items()}
        return {"task": self.task, **changes, "unchanged": self.unchanged, "coverage": coverage}

    def as_text(self) -> str:
        lines = []
        for kind, changes in self.changes.items():
            for change in changes:
                lines += [f"{kind} {printable(change.name)} [{change.id}]"]
                lines += [f"  {printable(line)}" for line in change.detail.split("\n")]
        if lines:
            lines.append("")
        lines.append(f"{printable(self.task)}: {self.summary}")
        return "\n".join(lines + [f"  {kind:<11}{old} -> {new}" for kind, (old, new) in self.coverage.items()])

    def as_markdown(self) -> str:
        rows = [f"| {kind} | {old} | {new} |" for kind, (old, new) in self.coverage.items()]
        table = "\n".join(["| Coverage | Before | After |", "|---|---|---|", *rows])
        return "\n\n".join([f"## Tests of {markdown.inline(self.task)}", self.summary, table, *self._sections()])

    def _sections(self) -> Iterator[str]:
        for kind, changes in self.changes.items():
            if changes:
                yield f"### {kind.capitalize()}"
            for change in changes[:MAX_MARKDOWN_CHANGES]:
                title = f"{markdown.inline(change.name)} ({change.id})"
                if kind == "changed":
                    yield f"{title}\n\n{markdown.block(change.detail)}"
                else:
                    yield f"- {title}: {markdown.inline(change.detail)}"
            if len(changes) > MAX_MARKDOWN_CHANGES:
                yield f"... and {len(changes) - MAX_MARKDOWN_CHANGES:,} more."


def compare(old: Suite, new: Suite) -> SuiteDiff:
    before, after = ({test.id: test for test in suite.tests} for suite in (old, new))
    invoked_as = from_name(new.manifest["program"]["invoked_as"])
    retired = {id: f"retired: {reason}" for id, reason in new.manifest["retired"].items()}
    reasons = {**new.manifest["dropped"], **retired}

    def commands(test: Test) -> str:
        return "; ".join(command_line(step, invoked_as) for step in test.case.steps)

    def difference(test: Test) -> str:
        explanation = explain(test.case, before[test.id].expected, test.expected, invoked_as)
        return explanation.replace("(- expected, + actual):", "(- old, + new):")

    shared = [test for test in new.tests if test.id in before]
    compared = [Change(test.id, test.case.name, difference(test)) for test in shared]
    changes = {
        "added": [Change(test.id, test.case.name, commands(test)) for test in new.tests if test.id not in before],
        "dropped": [
            Change(id, before[id].case.name, reasons.get(id, DEFAULT_DROP_REASON)) for id in before if id not in after
        ],
        "changed": [change for change in compared if change.detail],
    }
    pairs = {kind: [suite.manifest["coverage"].get(kind) for suite in (old, new)] for kind in SHARES}
    coverage = {kind: (Share(**was), Share(**now)) for kind, (was, now) in pairs.items() if was and now}
    return SuiteDiff(str(new.manifest["task"]), changes, len(shared) - len(changes["changed"]), coverage)
