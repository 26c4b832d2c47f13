"""The `nearkin` command: options and messages. What does the work is imported once it is needed."""

from nearkin.cli.commands import main

__all__ = ["main"]
