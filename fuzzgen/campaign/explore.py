"""The loop: proposers take steps, each on its threads, until a budget is spent or the user interrupts."""

from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import replace

from fuzzgen.campaign.budget import Budget, Stop
from fuzzgen.campaign.workspace import Workspace
from fuzzgen.corpus.history import Moment, extend_history, lines_by_origin
from fuzzgen.propose.proposer import Proposer

TICK = 0.25  # seconds between reports, and the most of a budget that `kill -9` can leave unrecorded
EXPLORING = "exploring"
MOMENT_SPACING = 1.05  # each moment of the history is this much later than the last, so an hour has about 200


class Exploration:
    def __init__(
        self, workspace: Workspace, budget: Budget, proposers: Sequence[Proposer], phase: str = EXPLORING
    ) -> None:
        self.workspace, self.budget, self.proposers, self.phase = workspace, budget, proposers, phase
        budget.on_charge = self._show  # so that a coordinator knows of a call before it is made
        self._next_moment = 0.0
        self.finished: dict[str, str] = {}  # why each proposer that stopped early did so
        self._stop: Stop | None = None
        self._cases = len(workspace.gate.kept)

    def run(self, jobs: int) -> Stop:
        if self.budget.seconds:  # so that freezing takes less time than exploring, however slow the program
            self.workspace.gate.deferrable = jobs * (self.budget.seconds - self.budget.spent.seconds)
        self._note_moment()
        self.budget.start()
        seats = [(proposer, job) for proposer in self.proposers for job in range(jobs if proposer.parallel else 1)]
        with ThreadPoolExecutor(len(seats)) as pool:
            try:
                work = [pool.submit(self._work, *seat) for seat in seats]
                while not self._should_stop():
                    done, going = wait(work, TICK, FIRST_EXCEPTION)
                    for future in done:
                        future.result()
                    self._report()
                    if not going:
                        break
            except KeyboardInterrupt:
                self._stop = Stop.INTERRUPTED
            finally:
                self.budget.stopping.set()
        for future in work:
            future.result()
        self.budget.save()
        self._note_moment()
        return self._stop or Stop.PLATEAU

    def _work(self, proposer: Proposer, job: int) -> None:
        while proposer.name not in self.finished and not self._should_stop():
            if job == 0 and not self.budget.all_jobs_free.wait(TICK):
                continue
            if ending := proposer.step():
                self.finished[proposer.name] = ending
                if not proposer.parallel:
                    self.workspace.watcher.say(f"the model has finished ({ending})")

    def _should_stop(self) -> bool:
        gate = self.workspace.gate
        if len(gate.kept) != self._cases:
            self._cases = len(gate.kept)
            self.budget.gained()
        thinking = any(not proposer.parallel and proposer.name not in self.finished for proposer in self.proposers)
        self._stop = self._stop or self.budget.reason_to_stop(gate.novelty.lines.percent, thinking)
        return self._stop is not None or self.budget.stopping.is_set()

    def _report(self) -> None:
        self.workspace.gate.catch_up()
        self.budget.save()
        if self.budget.spent.seconds >= self._next_moment:
            self._note_moment()
        self._show()

    def _note_moment(self) -> None:
        gate, spent = self.workspace.gate, self.budget.spent
        self._next_moment = spent.seconds * MOMENT_SPACING
        if self.phase == EXPLORING:
            tokens, lines = spent.input_tokens + spent.output_tokens, lines_by_origin(gate.kept, gate.novelty.all_lines)
            extend_history(gate.corpus, Moment(round(spent.seconds, 2), tokens, spent.dollars, lines))

    def _show(self) -> None:
        spent, seconds = self.budget.spent, self.budget.seconds
        status = self.workspace.status(self.phase, spent.seconds / seconds if seconds else None)
        if not all(proposer.parallel for proposer in self.proposers):
            dollars = spent.dollars if self.budget.priced else None
            status = replace(status, dollars=dollars, tokens=spent.input_tokens + spent.output_tokens)
        self.workspace.watcher.show(status)
