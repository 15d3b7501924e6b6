"""Programs that work on a git repository."""

import re
from collections.abc import Iterator
from dataclasses import replace

from fuzzgen.executor import Execution
from fuzzgen.harness import Case, Entry, Step, from_name, to_name
from fuzzgen.proposers.search.dictionary import Dictionary
from fuzzgen.proposers.search.interleave import interleave
from fuzzgen.proposers.search.mutable_case import SEARCH_LABELS, MutableCase
from fuzzgen.proposers.search.mutation_context import MutationContext
from fuzzgen.proposers.search.scenarios.scenario import Variant, with_last_step
from fuzzgen.proposers.search.setup import documented_calls
from fuzzgen.proposers.search.stages import Stage
from fuzzgen.proposers.search.stock.repositories import MAIN, REVISIONS, repositories

MAX_CALLS = 40
MAX_CONTENTS = 6  # of one settings file
_SETTINGS_FILE = re.compile(rb"\.?\w[\w.-]*\.(toml|ya?ml|json|ini|cfg|conf)|\.\w+rc")
_TAKES_REVISION = re.compile(r"(?i)commit|\brev|\bref|branch|\btag|from|\bto\b|since|hash|sha")


class Repositories:
    def __init__(self, dictionary: Dictionary) -> None:
        self._dictionary = dictionary

    def owns(self, case: Case) -> bool:
        return b".git/HEAD" in case.fixture and not case.is_live

    def find_starts(self) -> Stage[list[Execution]]:
        if not self._dictionary.mentions_repositories:
            return []
        calls = [Case(origin="search"), Case((Step((b".",)),), origin="search"), *self._calls()]
        typical = next(iter(repositories().values()))
        tried = list((yield [replace(call, fixture=typical) for call in calls]))
        tried += yield [replace(calls[0], fixture=typical, files=dict([file])) for file in self._settings()]
        working = [each for each in tried if each.observation[-1].succeeded and not each.observation[-1].fault]
        # The control has the same files, but they are no repository.
        plain = {name: entry for name, entry in typical.items() if not name.startswith(b".git/")}
        controls = yield [replace(each.case, fixture=plain) for each in working]
        pairs = zip(working, controls, strict=True)
        return [each for each, control in pairs if each.observation != control.observation]

    def variants(self, execution: Execution) -> Iterator[Variant]:
        case = replace(execution.case, **SEARCH_LABELS)
        args = case.steps[-1].args
        command, start = self._dictionary.interface.locate(args)
        options = [each for each in command.distinct_options if each.value and from_name(each.name) not in args]
        names = [from_name(each.name) for each in options if _TAKES_REVISION.search(f"{each.name} {each.value}")]
        added = [
            *((name, value) for value in REVISIONS[:3] for name in names),
            *((each,) for each in REVISIONS),
            (MAIN,),
        ]
        groups = (
            [(name, replace(case, fixture=files)) for name, files in repositories().items()],
            [(to_name(b" ".join(words)), with_last_step(case, args=(*args, *words))) for words in added],
            [(to_name(name), replace(case, files={**case.files, name: entry})) for name, entry in self._settings()],
            [(str(each.steps[0].args), with_last_step(case, args=each.steps[0].args)) for each in self._calls()]
            if len(args) == start
            else [],
        )
        return interleave(*groups)

    def mutate(self, mutable: MutableCase, context: MutationContext) -> None:
        values = [at for at, arg in enumerate(mutable.args) if at and not arg.startswith(b"-")]
        settings = self._settings()
        if settings and context.chance(0.3):
            mutable.files |= [context.rng.choice(settings)]
        elif values and context.chance(0.6):
            mutable.args[context.rng.choice(values)] = context.rng.choice(REVISIONS)
        else:
            mutable.args.append(context.rng.choice([*REVISIONS, MAIN]))

    def _calls(self) -> list[Case]:
        return documented_calls(self._dictionary)[:MAX_CALLS]

    def _settings(self) -> list[tuple[bytes, Entry]]:
        """The settings files that the source names, each with the contents that the docs suggest."""
        names = filter(_SETTINGS_FILE.fullmatch, self._dictionary.literals.strings)
        contents = self._dictionary.inputs.all_for_file_name
        return [(name, Entry(data=data)) for name in names for data in contents(name)[:MAX_CONTENTS]][:MAX_CALLS]
