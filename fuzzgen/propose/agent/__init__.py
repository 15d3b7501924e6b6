"""The proposer that asks a language model. Importing it does not import litellm: `connect` does."""

from fuzzgen.propose.agent.agent import Agent
from fuzzgen.propose.agent.connecting import connect
from fuzzgen.propose.agent.model import Model

__all__ = ["Agent", "Model", "connect"]
