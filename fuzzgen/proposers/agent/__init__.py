"""The proposer that asks a language model for cases. litellm is imported by `connect`, not by this package."""

from fuzzgen.proposers.agent.agent import Agent
from fuzzgen.proposers.agent.connection import connect
from fuzzgen.proposers.agent.model import Model

__all__ = ["Agent", "Model", "connect"]
