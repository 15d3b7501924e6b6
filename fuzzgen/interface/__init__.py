"""A program's command-line interface as a tree of subcommands, read from its help texts and its manual."""

from fuzzgen.interface.tree import Command, CommandPath, Interface

__all__ = ["Command", "CommandPath", "Interface"]
