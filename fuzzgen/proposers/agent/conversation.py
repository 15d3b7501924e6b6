"""What the model is shown, which stays within a fixed room however long the run.

First comes a prefix that does not change, and that providers can cache: the instructions and the start of the
documents. Then a briefing, and then any turns in which the model only looked things up. Once it has tried cases, the
turns give way to a new briefing, with what came of those cases and the gaps as they now stand. History would be paid
for again in every request, and the corpus is the memory, so little is lost.
"""

from collections.abc import Mapping, Sequence

from fuzzgen.harness import dumps, to_name
from fuzzgen.manual import Manual
from fuzzgen.proposers.agent.dialects import Dialect
from fuzzgen.proposers.agent.model import Message, Model, Request
from fuzzgen.proposers.agent.prompts import CUT, clip, prompt
from fuzzgen.proposers.agent.replies import Call
from fuzzgen.proposers.agent.tools import TOOLS, SeeGaps, ToolContext

LARGEST_WINDOW = 40_000  # tokens, even if the model has more: every request pays for the whole context again
SMALLEST_WINDOW = 2_000  # below this, the instructions leave no room to work
CHARACTERS_PER_TOKEN = 3  # low for prose, and about right for code and JSON
NARROWING = 0.6
DONE = "DONE"  # the reply by which a model gives up the gaps that are left
TOKENS_PER_CASE = {True: 80, False: 300}  # by whether the model calls tools: those that cannot tend to be wordy

# Shares of the window.
OUTPUT = 0.15
DOCUMENTS = 0.05
OPENING = 0.45  # more of the documents, in the first briefing
GAPS = 0.36  # in the later ones
ANSWERS = 0.17  # to one reply
NOTES = 0.01


class Conversation:
    def __init__(self, context: ToolContext, manual: Manual, model: Model) -> None:
        self.context, self.manual, self.model = context, manual, model
        self.dialect = Dialect.TOOLS if model.calls_tools else Dialect.SCHEMA
        self.window = min(model.window or LARGEST_WINDOW, LARGEST_WINDOW)
        self.may_finish = False  # until the model has tried cases
        self._messages: list[Message] = []
        self._notes, self._answers = "", list[str]()  # the model's own last words, and what its last calls gave

    @property
    def answer_room(self) -> int:
        return self._characters(ANSWERS)

    @property
    def is_briefed(self) -> bool:
        """Whether the next request goes on from the last briefing, rather than bring a new one."""
        return bool(self._messages)

    def request(self) -> Request:
        self._messages = self._messages or [self._instructions(), self._briefing()]
        output = int(self.window * OUTPUT)
        return Request(self._messages, min(output, self.model.max_output or output), self.dialect.options(self._batch))

    def add(self, reply: Message, calls: Sequence[Call], answers: Sequence[str], note: str) -> None:
        tried = any(call.tool in TOOLS and TOOLS[call.tool].tries_cases for call in calls)
        self.may_finish |= tried
        messages = [*self._messages, *self.dialect.turn(reply, calls, answers, note)]
        if not tried and self._fits(messages):
            self._messages = messages
            return
        self._notes = str(reply.get("content") or "") if reply.get("tool_calls") else ""
        self._messages, self._answers = [], [*answers, note]

    def start_over(self) -> bool:
        """Forgets the turns and their answers. Says whether there were any."""
        had_turns = len(self._messages) > 2 or bool(self._answers)
        self._messages, self._notes, self._answers = [], "", []
        return had_turns

    def narrow(self) -> bool:
        """Starts over, in less room than the last request took. False if no less would do."""
        if self.window <= SMALLEST_WINDOW:
            return False
        taken = len(dumps(self._messages)) / CHARACTERS_PER_TOKEN + self.window * OUTPUT
        self.window = max(int(min(self.window, taken) * NARROWING), SMALLEST_WINDOW)
        self.start_over()
        return True

    def speak_plainer(self) -> bool:
        """Starts over in the next dialect. False if there is none."""
        if not (plainer := self.dialect.plainer):
            return False
        self.dialect = plainer
        self.start_over()
        return True

    @property
    def _batch(self) -> int:
        return max(int(self.window * OUTPUT) // TOKENS_PER_CASE[self.dialect is Dialect.TOOLS], 2)

    def _characters(self, share: float) -> int:
        return int(self.window * share * CHARACTERS_PER_TOKEN)

    def _fits(self, messages: list[Message]) -> bool:
        tools = self.dialect.options(self._batch) if self.dialect is Dialect.TOOLS else {}
        return len(dumps([messages, tools])) <= self._characters(1 - OUTPUT)

    def _instructions(self) -> Message:
        target = self.context.target
        text = prompt(
            "instructions",
            task=target.task,
            assets=[to_name(name) for name, entry in target.assets.items() if entry.kind != "folder"],
            list_room=self.answer_room // 8,
            answer_room=self.answer_room,
            batch=self._batch,
            tools=None if self.dialect is Dialect.TOOLS else TOOLS,
            documents=_joined(self._beginnings()),
            served=False,
        )
        return {"role": "system", "content": text}

    def _briefing(self) -> Message:
        """The first is about the documents. Without any, or once the model has had its turn at them, about the gaps."""
        corpus = self.context.corpus
        survivors = self._survivors()
        opening = not self._answers and not survivors and all(entry.case.origin != "agent" for entry in corpus.entries)
        begun = self._beginnings()
        sequel = _joined(_abridge(_after(self.manual.documents, begun), self._characters(OPENING))) if opening else ""
        gaps_room = self._characters(GAPS) - len(sequel)
        self.context.shown.clear()
        with_gaps = gaps_room > 0 and not survivors and (corpus.entries or not begun)
        text = prompt(
            "briefing",
            program=self.context.target.task.name,
            coverage=corpus.coverage,
            opening=opening,
            documents=sequel,
            notes=clip(self._notes, self._characters(NOTES)),
            answers=list(filter(None, self._answers)),
            gaps=SeeGaps(within="", skip=0, limit=500).run(self.context, gaps_room).text if with_gaps else "",
            survivors=survivors,
            may_finish=self.may_finish,
            done=DONE,
            tokens=self.context.budget.tokens_left(),
        )
        return {"role": "user", "content": text}

    def _survivors(self) -> str:
        shown, room = [], self._characters(GAPS)
        for text in self.context.survivors.describe() if self.context.survivors else ():
            if (room := room - len(text)) < 0:
                break
            shown.append(text)
        return "\n\n".join(shown)

    def _beginnings(self) -> dict[str, str]:
        return _abridge(self.manual.documents, self._characters(DOCUMENTS))


def _abridge(documents: Mapping[str, str], room: int) -> dict[str, str]:
    """Short documents stand whole, and the long ones share what room is left."""
    shown = {}
    for place, name in enumerate(sorted(documents, key=lambda name: len(documents[name]))):
        if (share := room // (len(documents) - place) - len(_joined({name: ""}))) > len(CUT):
            shown[name] = clip(documents[name], share)
            room -= len(_joined({name: shown[name]}))
    return {name: shown[name] for name in documents if name in shown}


def _after(documents: Mapping[str, str], beginnings: Mapping[str, str]) -> dict[str, str]:
    rests = {name: text.removeprefix(beginnings.get(name, "").removesuffix(CUT)) for name, text in documents.items()}
    return {name: rest for name, rest in rests.items() if rest.strip()}


def _joined(documents: Mapping[str, str]) -> str:
    return "\n\n".join(f"== {name} ==\n{text.strip()}" for name, text in documents.items())
