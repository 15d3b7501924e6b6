"""What the model is shown, which stays within a fixed room however long the run.

First comes a prefix that does not change: the instructions and the documents. Then a briefing on where things stand,
and then the turns. Messages are only ever appended, so providers can cache all that came before, until the room is
full. Then the turns give way to a new briefing. The corpus is the memory, so little is lost.
"""

from collections.abc import Mapping

from fuzzgen.manual import Manual
from fuzzgen.propose.agent.dialects import Dialect
from fuzzgen.propose.agent.model import Message, Model, Request
from fuzzgen.propose.agent.tools import TOOLS, Bench, SeeGaps
from fuzzgen.propose.agent.wording import clip, prompt
from fuzzgen.records import dumps, to_name

LARGEST_WINDOW = 40_000  # tokens, even if the model has more: every request pays for the whole context again
SMALLEST_WINDOW = 2_000  # below this, the instructions leave no room to work
CHARACTERS_PER_TOKEN = 3  # low for prose, and about right for code and JSON
NARROWING = 0.6
WINDOW_PER_CASE = 2_000  # leaves each case of a batch 300 tokens, and its verdict as many

# Shares of the window.
OUTPUT = 0.15
DOCUMENTS = 0.3
ANSWERS = 0.15  # to one reply; also the gaps in a briefing


class Conversation:
    def __init__(self, bench: Bench, manual: Manual, model: Model) -> None:
        self.bench, self.manual, self.model = bench, manual, model
        self.dialect = Dialect.TOOLS if model.calls_tools else Dialect.SCHEMA
        self.window = min(model.window or LARGEST_WINDOW, LARGEST_WINDOW)
        self._messages: list[Message] = []

    @property
    def answer_room(self) -> int:
        return self._characters(ANSWERS)

    def request(self) -> Request:
        self._messages = self._messages or [self._instructions(), self._briefing()]
        output = int(self.window * OUTPUT)
        return Request(self._messages, min(output, self.model.max_output or output), self.dialect.options(self._batch))

    def add(self, turn: list[Message]) -> None:
        """The latest turn outlives a new briefing if it fits, as the model has yet to see its answers."""
        if self._fits(messages := [*self._messages, *turn]):
            self._messages = messages
        else:
            opening = [self._messages[0], self._briefing()]
            self._messages = [*opening, *turn] if self._fits([*opening, *turn]) else opening

    def start_over(self) -> bool:
        """Forgets the turns. Says whether there were any."""
        had_turns, self._messages = len(self._messages) > 2, []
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
        return max(self.window // WINDOW_PER_CASE, 2)

    def _characters(self, share: float) -> int:
        return int(self.window * share * CHARACTERS_PER_TOKEN)

    def _fits(self, messages: list[Message]) -> bool:
        tools = self.dialect.options(self._batch) if self.dialect is Dialect.TOOLS else {}
        return len(dumps([messages, tools])) <= self._characters(1 - OUTPUT)

    def _instructions(self) -> Message:
        subject = self.bench.gate.subject
        text = prompt(
            "instructions",
            task=subject.task,
            assets=[to_name(name) for name, entry in subject.assets.items() if entry.kind != "folder"],
            documents=_abridge(self.manual.documents, self._characters(DOCUMENTS)),
            tools=None if self.dialect is Dialect.TOOLS else TOOLS,
            batch=self._batch,
            list_room=self.answer_room // 8,
        )
        return {"role": "system", "content": text}

    def _briefing(self) -> Message:
        gate = self.bench.gate
        text = prompt(
            "briefing",
            program=gate.subject.task.name,
            novelty=gate.novelty,
            names=[kept.case.name for kept in reversed(gate.kept) if kept.case.origin == "agent"],
            gaps=SeeGaps.model_validate({}).run(self.bench, self.answer_room).text,
            list_room=self.answer_room // 4,
        )
        return {"role": "user", "content": text}


def _abridge(documents: Mapping[str, str], room: int) -> str:
    """Short documents stand whole, and the long ones share what room is left."""
    shown = {}
    for place, name in enumerate(sorted(documents, key=lambda name: len(documents[name]))):
        shown[name] = clip(f"== {name} ==\n{documents[name].strip()}", room // (len(documents) - place))
        room -= len(shown[name])
    return "\n\n".join(shown[name] for name in documents if shown[name].startswith("=="))
