"""Small tables that display whole, in a notebook and at a prompt."""

from html import escape
from typing import Any

import polars as pl

from simulator.printable import one_line

_MAX_ROWS = 200
_SHARES = ("_rate", "_stability", "_retention", "regret", "loss")


class ReadableFrame(pl.DataFrame):
    """A polars frame that shows every column and whole texts, with dollars and shares written as such."""

    def __str__(self) -> str:
        columns = [[name, *cells] for name, cells in self._cells().items()]
        padded = [
            [(cell.rjust if kind.is_numeric() else cell.ljust)(max(map(len, column))) for cell in column]
            for column, kind in zip(columns, self.dtypes, strict=True)
        ]
        return "\n".join([*("  ".join(row).rstrip() for row in zip(*padded, strict=True)), *self._rest()])

    __repr__ = __str__

    def _repr_html_(self, *, _from_series: bool = False) -> str:
        cells, sides = self._cells(), ["right" if kind.is_numeric() else "left" for kind in self.dtypes]

        def row(tag: str, texts: Any) -> str:
            pairs = zip(texts, sides, strict=True)
            return "".join(f'<{tag} style="text-align: {side}">{escape(text)}</{tag}>' for text, side in pairs)

        body = "".join(f"<tr>{row('td', texts)}</tr>" for texts in zip(*cells.values(), strict=True))
        table = f"<table><thead><tr>{row('th', cells)}</tr></thead><tbody>{body}</tbody></table>"
        return without_mathematics(table + "".join(self._rest()))

    def _cells(self) -> dict[str, list[str]]:
        return {column.name: [_text(column.name, value) for value in column] for column in self.head(_MAX_ROWS)}

    def _rest(self) -> list[str]:
        return [f"and {self.height - _MAX_ROWS:,} more rows"] * (self.height > _MAX_ROWS)


def without_mathematics(html: str) -> str:
    """A notebook would typeset whatever lies between two dollar signs."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def _text(column: str, value: Any) -> str:
    if type(value) is int:
        return f"{value:,}"
    if not isinstance(value, float):
        return "-" if value is None else one_line(str(value))
    if column.endswith("_usd"):
        return f"{'-' * (value < 0)}${abs(value):,.2f}"
    if column.endswith("_s"):
        return f"{value:,.0f} s"
    return f"{value:.1%}" if column.endswith(_SHARES) else f"{value:,.3f}"
