"""Text in whole lines, none of which may pass the limit."""

import io
from collections.abc import Iterator
from typing import TextIO

from nearkin.core.limits import MAX_LINE

BLOCK_CHARACTERS = 2**22


class Lines:
    """A text file, less any byte order mark. Iterating reads one line at a time."""

    def __init__(self, stream: TextIO, source: str) -> None:
        self._stream, self._source, self._n_read = stream, source, 0
        self._ahead = io.StringIO()
        self._ahead = io.StringIO(self.read().removeprefix("\ufeff"))

    def __iter__(self) -> Iterator[str]:
        return iter(self.read, "")

    def peek(self, n_characters: int) -> str:
        """Return what `read` would, and leave it to be read."""
        text = self.read(n_characters)
        self._ahead = io.StringIO(text + self._ahead.read())
        return text

    def read(self, n_characters: int = 0) -> str:
        """Return that many characters, and the rest of the line."""
        ahead = self._ahead.read(n_characters) + self._ahead.readline()
        if len(ahead) > n_characters:
            return ahead
        text = self._stream.read(n_characters - len(ahead))
        room = MAX_LINE - (len(text) - text.rfind("\n") - 1)
        rest = self._stream.readline(room + 1)
        self._n_read += text.count("\n") + 1
        if len(rest) > room and not rest.endswith("\n"):
            raise ValueError(
                f"{self._source}, line {self._n_read} is longer than the limit of {MAX_LINE:,} "
                "characters. Is the file a table?"
            )
        return ahead + text + rest

    def numbered_runs(self) -> Iterator[dict[int, str]]:
        """Yield the lines that are not blank, by their numbers, a block's worth at a time."""
        first = 1
        while text := self.read(BLOCK_CHARACTERS):
            lines = enumerate(text.split("\n"), first)
            if run := {number: line for number, line in lines if line.strip()}:
                yield run
            first += text.count("\n")
