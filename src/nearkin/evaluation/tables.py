"""Tables of figures, worded once for the terminal and the report."""

from typing import NamedTuple


class Listing(NamedTuple):
    """Cells of text. The first column names the rows."""

    header: list[str]
    rows: list[list[str]]

    def __str__(self) -> str:
        lines = [list(map(printable, line)) for line in (self.header, *self.rows)]
        first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
        return "\n".join(
            "  ".join([name.ljust(first), *map(str.rjust, cells, widths, strict=True)])
            for name, *cells in lines
        )


def printable(name: object) -> str:
    """Return a name with a space for each line break and control character."""
    return "".join(letter if letter.isprintable() else " " for letter in str(name))


def rounded(value: float) -> str:
    """Write a number to four digits, and a large one whole."""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"
