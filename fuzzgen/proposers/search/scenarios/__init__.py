"""Search for programs that need surroundings: a server to talk to, clients, files that change, or a repository."""

from fuzzgen.proposers.search.scenarios.search import ScenarioSearch

__all__ = ["ScenarioSearch"]
