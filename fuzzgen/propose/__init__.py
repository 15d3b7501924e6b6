"""Proposers: the sources of cases."""

from fuzzgen.propose.agent import Agent, Model
from fuzzgen.propose.proposer import Brief, Proposer
from fuzzgen.propose.search import Search

__all__ = ["Agent", "Brief", "Model", "Proposer", "Search", "proposers"]


def proposers(brief: Brief, model: Model | None) -> list[Proposer]:
    return [Search(brief), *([Agent(brief, model)] if model else [])]
