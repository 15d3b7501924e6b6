"""Search for programs that are used at a terminal: finds how to start one, and which keys do something."""

from fuzzgen.proposers.search.terminal.search import PROMPT_SHARE, TerminalSearch

__all__ = ["PROMPT_SHARE", "TerminalSearch"]
