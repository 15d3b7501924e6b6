"""The proposer that asks a language model. Importing it does not import litellm: `connect` does."""

from fuzzgen.proposers.agent.agent import Agent
from fuzzgen.proposers.agent.connecting import connect
from fuzzgen.proposers.agent.model import Model

__all__ = ["Agent", "Model", "connect"]
