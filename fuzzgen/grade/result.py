"""The result of checking a program against a suite."""

import xml.etree.ElementTree as ET
from dataclasses import asdict, dataclass

from fuzzgen.grade.behaviours import FailureGroup, group_failures
from fuzzgen.harness import Json, printable

ALMOST_PERCENT = 95  # the pass rate, in percent, at which a task is almost resolved


@dataclass(frozen=True)
class TestResult:
    __test__ = False  # or pytest would collect this class

    id: str
    name: str
    tags: tuple[str, ...]
    seconds: float
    failure: str | None  # a description of how the program's behaviour differed
    stem: str  # the test's file name without the suffix, which is also its name under pytest
    behaviours: tuple[str, ...] = ()  # what it exercises, such as "option --sort"


@dataclass(frozen=True)
class Grade:
    task: str
    results: tuple[TestResult, ...]
    left_out: int = 0
    problem: str | None = None  # why a submission could not be tested
    language: str | None = None  # the submission's main language
    gold_copies: tuple[str, ...] = ()  # the submission's files that are copies of the gold binary
    withheld: tuple[str, ...] = ()  # the program's files and folders that were kept from it, as they hold answers
    sandbox_fault: str | None = None  # how the sandbox kept tests from passing. The grade is then only a lower bound.

    @property
    def groups(self) -> list[FailureGroup]:
        """The failures grouped by behaviour. The list is empty if the tests could not be run."""
        behaviours = {result.id: result.behaviours for result in self.results}
        return [] if self.problem else group_failures(behaviours, [result.id for result in self.failures])

    @property
    def failures(self) -> list[TestResult]:
        return [result for result in self.results if result.failure is not None]

    @property
    def total(self) -> int:
        return len(self.results)

    @property
    def failed(self) -> int:
        return len(self.failures)

    @property
    def passed(self) -> int:
        return self.total - self.failed

    @property
    def pass_rate(self) -> float:
        return self.passed / self.total if self.total else 0.0

    @property
    def resolved(self) -> bool:
        return self.total > 0 and not self.failed

    @property
    def almost(self) -> bool:
        return self.total > 0 and 100 * self.passed >= ALMOST_PERCENT * self.total

    def as_json(self, in_full: bool = True) -> dict[str, Json]:
        keys = ("task", "passed", "failed", "total", "pass_rate", "resolved", "almost", "left_out")
        details = ("problem", "language", "gold_copies", "withheld", "sandbox_fault")
        totals = {key: getattr(self, key) for key in (*keys, *details)}
        failures = [{"id": r.id, "name": r.name, "tags": r.tags, "diff": r.failure} for r in self.failures]
        return {**totals, "groups": list(map(asdict, self.groups)), "failures": failures} if in_full else totals

    def as_junit(self) -> bytes:
        """Returns JUnit XML with the same test names that the suite has under pytest."""
        root = ET.Element("testsuites")
        counts = {"tests": str(self.total), "failures": str(self.failed), "errors": "0", "skipped": "0"}
        suite = ET.SubElement(root, "testsuite", counts, name=printable(self.task))
        for result in self.results:
            names = {"classname": "test_suite", "name": f"test[{result.stem}]"}
            case = ET.SubElement(suite, "testcase", names, time=f"{result.seconds:.3f}")
            if result.failure is not None:
                ET.SubElement(case, "failure", message=printable(result.name)).text = result.failure
        ET.indent(root)
        return bytes(ET.tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"
