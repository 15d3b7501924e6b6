"""Writes what the model reads: the instructions, which never change, and each briefing."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fuzzgen.harness import to_name
from fuzzgen.manual import Manual
from fuzzgen.proposers.agent.prompts import TRUNCATION_MARKER, clip, further_keys, prompt
from fuzzgen.proposers.agent.tools import TOOLS, ToolContext, describe_untested, show_gaps

DONE = "DONE"  # the reply with which a model gives up on the remaining gaps

# The fraction of the context window that each part may use.
DOCUMENTS_SHARE = 0.05
FIRST_BRIEFING_SHARE = 0.45  # more of the documents, in the first briefing
GAPS_SHARE = 0.3  # in later briefings, as are the next three
OPTIONS_SHARE = 0.04
UNTESTED_SHARE = 0.015
SEEN_SHARE = 0.005
NOTES_SHARE = 0.01

OPTION_WIDTH = 160  # characters, for an option's spellings and the start of its description
# A line that starts with an option, with the lines that continue it, in plain text or Markdown.
_OPTION_ENTRY = re.compile(r"^[ \t*`|]*(?:- [*`]*)?(--?[\w#?].*(?:\n\s*[^-*#|\s].*){0,2})", re.MULTILINE)


@dataclass(frozen=True)
class Briefer:
    context: ToolContext
    manual: Manual
    window_chars: int  # the size of the context window
    max_result_chars: int  # for all tool results of one reply

    def instructions(self, batch: int, list_tools: bool) -> str:
        """`batch` is how many cases to ask for. `list_tools` describes the tools, for a model without tool calls."""
        target = self.context.target
        return prompt(
            "instructions",
            task=target.task,
            assets=[to_name(name) for name, entry in target.assets.items() if entry.kind != "folder"],
            max_asset_chars=self.max_result_chars // 8,
            max_result_chars=self.max_result_chars,
            batch=batch,
            further_keys=further_keys(target.may_be_interactive, target.may_use_network),
            tools=TOOLS if list_tools else None,
            documents=_join_documents(self._document_prefixes()),
        )

    def briefing(self, notes: str, tool_results: Sequence[str], may_finish: bool) -> str:
        """The first briefing continues the documents.

        If there are none, or the model has already tried cases from them, it shows the gaps.
        """
        corpus = self.context.corpus
        survivors = self._describe_survivors()
        is_first = not tool_results and not survivors and all(entry.case.origin != "agent" for entry in corpus.entries)
        prefixes = self._document_prefixes()
        remainders = _remainders(self.manual.documents, prefixes)
        continued = _truncate_documents(remainders, self._characters(FIRST_BRIEFING_SHARE)) if is_first else {}
        continuation = _join_documents(continued)
        max_gap_chars = self._characters(GAPS_SHARE) - len(continuation)
        self.context.shown.clear()
        with_gaps = max_gap_chars > 0 and not survivors and (corpus.entries or not prefixes)
        gaps, seen = self._describe_gaps(notes, max_gap_chars) if with_gaps else ("", "")
        return prompt(
            "briefing",
            program=self.context.target.task.name,
            coverage=corpus.coverage,
            is_first=is_first,
            documents=continuation,
            notes=clip(notes, self._characters(NOTES_SHARE)),
            tool_results=list(filter(None, tool_results)),
            options="" if is_first else _summarize_options(remainders, self._characters(OPTIONS_SHARE)),
            gaps=gaps,
            seen=seen,
            untested=describe_untested(self.context, self._characters(UNTESTED_SHARE)).strip() if with_gaps else "",
            survivors=survivors,
            subject=self.context.survivors and self.context.survivors.subject,
            may_finish=may_finish,
            done=DONE,
            tokens=self.context.budget.tokens_left(),
        )

    def _characters(self, share: float) -> int:
        return int(self.window_chars * share)

    def _describe_gaps(self, notes: str, max_chars: int) -> tuple[str, str]:
        """Returns the gaps that are new to the model or that its note names, and a list of those that it has seen."""
        found = self.context.finder.for_model(again=set(re.findall(r"[\w:.]*\w", notes)))
        seen = ", ".join(f"{function} ({lines})" for function, lines in found.seen)
        return show_gaps(found.to_show, self.context, max_chars), clip(seen, self._characters(SEEN_SHARE))

    def _describe_survivors(self) -> str:
        shown, max_chars = [], self._characters(GAPS_SHARE)
        for text in self.context.survivors.describe() if self.context.survivors else ():
            max_chars -= len(text)
            if max_chars < 0:
                break
            shown.append(text)
        return "\n\n".join(shown)

    def _document_prefixes(self) -> dict[str, str]:
        return _truncate_documents(self.manual.documents, self._characters(DOCUMENTS_SHARE))


def _summarize_options(documents: Mapping[str, str], max_chars: int) -> str:
    """Returns a line for each option that the documents define. The more there are, the shorter each line is."""
    found = (entry for text in documents.values() for entry in _OPTION_ENTRY.findall(text))
    entries = list(dict.fromkeys(" ".join(re.sub(r"[`*]", "", entry).split()) for entry in found))
    width = min(OPTION_WIDTH, max(max_chars // max(len(entries), 1) - 1, OPTION_WIDTH // 4))
    return clip("\n".join(entry[:width] for entry in entries), max_chars)


def _truncate_documents(documents: Mapping[str, str], max_chars: int) -> dict[str, str]:
    """Fits the documents into `max_chars` characters. Short ones stay whole, and long ones share the rest."""
    shown = {}
    for position, name in enumerate(sorted(documents, key=lambda name: len(documents[name]))):
        share = max_chars // (len(documents) - position) - len(_join_documents({name: ""}))
        if share > len(TRUNCATION_MARKER):
            shown[name] = clip(documents[name], share)
            max_chars -= len(_join_documents({name: shown[name]}))
    return {name: shown[name] for name in documents if name in shown}


def _remainders(documents: Mapping[str, str], prefixes: Mapping[str, str]) -> dict[str, str]:
    remainders = {
        name: text.removeprefix(prefixes.get(name, "").removesuffix(TRUNCATION_MARKER))
        for name, text in documents.items()
    }
    return {name: rest for name, rest in remainders.items() if rest.strip()}


def _join_documents(documents: Mapping[str, str]) -> str:
    return "\n\n".join(f"== {name} ==\n{text.strip()}" for name, text in documents.items())
