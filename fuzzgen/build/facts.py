"""What was learned while making a build, beyond its binaries."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from fuzzgen.build.git_answers import GitAnswer

FACTS = "facts.json"  # in a build's folder


@dataclass(frozen=True)
class BuildFacts:
    optimization: str = ""  # the level at which coverage is measured, if that makes its lines inexact
    has_shared_libraries: bool = False  # whether the gold build made any
    commit: str = ""  # that of the repository which the builds had
    git_answers: tuple[GitAnswer, ...] = ()


def save_facts(facts: BuildFacts, home: Path) -> None:
    (home / FACTS).write_bytes(TypeAdapter(BuildFacts).dump_json(facts))


def load_facts(home: Path) -> BuildFacts:
    """A build of an earlier release has the defaults."""
    file = home / FACTS
    return TypeAdapter(BuildFacts).validate_json(file.read_bytes()) if file.exists() else BuildFacts()
