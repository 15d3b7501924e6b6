"""Names the ways in which a paid call can gain nothing, and decides when there have been too many."""

from dataclasses import dataclass
from enum import StrEnum

from fuzzgen.proposers.agent.model import ModelError, Reply, one_line
from fuzzgen.proposers.agent.replies import visible_text

MAX_SETBACKS = 3  # with no gain between them. What is asked changes after each but the last.
# Looking things up is no setback at first, as a good model often reads before it writes cases.
FREE_LOOKUPS = 2  # calls without a gain, after which a model that only looks things up is told to try cases
MAX_LOOKUPS = 6


class Cause(StrEnum):
    """The values are the agent's stop reasons."""

    NO_GAIN = "stalled"  # its cases were well-formed, and none was kept
    LOOKUPS = "only-reading"
    THINKING = "only-thinking"
    CUT_OFF = "cut-off"
    REFUSAL = "declined"
    UNUSABLE = "unusable"
    PROVIDER_DOWN = "provider-down"
    PROVIDER_REFUSAL = "provider-refused"
    NO_CREDIT = "provider-no-credit"


@dataclass(frozen=True)
class Setback:
    cause: Cause
    detail: str  # for the user: what came back, and what to do about it


NO_GAIN = Setback(Cause.NO_GAIN, "its cases reached nothing new")
LOOKUPS = Setback(Cause.LOOKUPS, "it only looked things up, even when told to try cases: use another --model")


def setback_of_reply(reply: Reply, problem: str = "") -> Setback:
    """Explains a reply that held nothing to use. `problem` says what was wrong with it, if it was read."""
    text = visible_text(reply.message)
    if reply.refusal:
        return Setback(Cause.REFUSAL, f'the request was declined ("{reply.refusal}"): use another --model')
    if reply.error:
        return Setback(Cause.UNUSABLE, f"the reply could not be read ({reply.error})")
    began_answer = reply.lost_answer or reply.message.get("tool_calls") or (text and not text.startswith("<think>"))
    if reply.cut_off and not began_answer:
        advice = "give a lower --effort, or use another --model"
        return Setback(Cause.THINKING, f"it reached the output limit with no answer, only thinking: {advice}")
    if reply.cut_off:
        return Setback(Cause.CUT_OFF, "its answer was cut off at the output limit: use another --model")
    said = f'it wrote "{one_line(text)}"' if text else "the reply was empty"
    return Setback(Cause.UNUSABLE, f"{one_line(problem) or said}: use another --model")


def setback_of_error(failure: ModelError) -> Setback:
    if failure.kind == "no-credit":
        return Setback(Cause.NO_CREDIT, f"the account is out of credit or quota ({failure}): add some, and run again")
    if failure.kind == "timeout":
        return Setback(Cause.PROVIDER_DOWN, f"the call timed out or lost its connection ({failure})")
    if failure.kind == "outage":
        return Setback(Cause.PROVIDER_DOWN, f"the provider stays down ({failure})")
    return Setback(Cause.PROVIDER_REFUSAL, f"the provider refuses our requests ({failure})")


class Setbacks:
    """The paid calls since the last gain."""

    def __init__(self) -> None:
        self._since_gain: list[Setback] = []

    def __len__(self) -> int:
        return len(self._since_gain)

    def add(self, setback: Setback) -> None:
        self._since_gain.append(setback)

    def clear(self) -> None:
        self._since_gain.clear()

    def count(self, cause: Cause) -> int:
        return sum(setback.cause is cause for setback in self._since_gain)

    def allows_only_one_more(self, cause: Cause) -> bool:
        lookups = self.count(Cause.LOOKUPS)
        return lookups == MAX_LOOKUPS - 1 if cause is Cause.LOOKUPS else len(self) - lookups == MAX_SETBACKS - 1

    def final(self) -> Setback | None:
        """Returns the reason to stop calling the model, if there is one: the most frequent, or else the latest."""
        lookups = self.count(Cause.LOOKUPS)
        if lookups < MAX_LOOKUPS and len(self) - lookups < MAX_SETBACKS:
            return None
        deciding = [each for each in self._since_gain if (each is LOOKUPS) == (lookups >= MAX_LOOKUPS)]
        setback = max(reversed(deciding), key=lambda each: self.count(each.cause))
        return Setback(setback.cause, f"nothing was gained in {len(self)} calls, as {setback.detail}")
