"""Proposers: the sources of cases."""

from fuzzgen.propose.agent import Agent, Model
from fuzzgen.propose.proposer import Brief, Proposer

__all__ = ["Agent", "Brief", "Model", "Proposer", "proposers"]


def proposers(brief: Brief, model: Model | None) -> list[Proposer]:
    from fuzzgen.propose.search import Search  # Hypothesis is slow to import

    return [Search(brief), *([Agent(brief, model)] if model else [])]
