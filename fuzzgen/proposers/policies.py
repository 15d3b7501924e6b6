"""The admission policy for each source of cases. The fuzzer itself never looks at a case's `origin`."""

from dataclasses import replace
from functools import lru_cache

from fuzzgen.corpus import KeepReason, StaleCase
from fuzzgen.feedback.behaviour import Claim
from fuzzgen.harness import Case
from fuzzgen.proposers.candidate import Candidate, KillsMutant, Policy
from fuzzgen.triage.minimize import LEAST, NO_EFFORT, QUICK, Effort


def single(case: Case, reason: KeepReason = "coverage", ignore_search_coverage: bool = False) -> Candidate:
    """A case that is evaluated by itself, with every check at once. One that must keep its id is not minimized."""
    policy = Policy(
        reason=reason,
        authored=case.origin != "search",
        preserve_intent=case.origin == "agent",
        ignore_search_coverage=ignore_search_coverage,
        keep_distinct_success=case.origin not in ("search", "adopted"),
    )
    return Candidate(case, replace(policy, effort=NO_EFFORT) if reason not in ("coverage", "mutant") else policy)


def bulk(case: Case, claims: tuple[Claim, ...] = (), min_gain: int = 1) -> Candidate:
    """One of many valid cases, of which most will have nothing new. A `min_gain` says that triage is behind."""
    return Candidate(case, _bulk_policy(case.origin, QUICK if min_gain == 1 else LEAST), claims, min_gain)


@lru_cache
def _bulk_policy(origin: str, effort: Effort) -> Policy:
    policy = replace(single(Case(origin=origin)).policy, bulk=True, effort=effort, defer_deflaking=True)
    return replace(policy, always_log_refusal=False, keep_distinct_success=False)


def backup(case: Case) -> Candidate:
    """A case that may replace one that failed deflaking. One from search is minimized as in search."""
    policy = single(case).policy
    return Candidate(case, policy if policy.authored else replace(policy, effort=QUICK))


def given(case: Case, reason: KeepReason, freezing_follows: bool) -> Candidate:
    """A case from a cases file or an earlier suite. One that fuzzgen made is minimized already, and likely to pass.

    If the suite is frozen later in the same command, the deflaking of such a case waits until then.
    """
    candidate = single(case, reason)
    if case.origin not in ("search", "agent"):
        return candidate
    return Candidate(case, replace(candidate.policy, effort=NO_EFFORT, defer_deflaking=freezing_follows))


def stale(stored: StaleCase) -> Candidate:
    """A case that was kept for another build, or by an older triage. It keeps its id and its behaviours."""
    policy = single(stored.case, stored.reason).policy
    policy = replace(policy, effort=NO_EFFORT, ignore_search_coverage=policy.authored)
    return Candidate(stored.case, policy, tuple(map(Claim, sorted(stored.behaviours))))


def challenge(case: Case) -> Candidate:
    """A minimized case on which a rewrite differs."""
    policy = single(case, "challenge").policy
    return Candidate(case, replace(policy, defer_deflaking=True, keep_distinct_success=False))


def trial(case: Case, deflake: bool = False) -> Candidate:
    """A case that is only triaged. Its verdict says whether it could be kept."""
    return Candidate(case, replace(challenge(case).policy, store=False, defer_deflaking=not deflake))


def kills_mutant(case: Case, mutant: KillsMutant) -> Candidate:
    """A case that needs no new coverage, because it kills a mutant."""
    policy = single(case, "mutant").policy
    policy = replace(policy, effort=QUICK, defer_deflaking=True, always_log_refusal=policy.authored, mutant=mutant)
    return Candidate(case, policy)
