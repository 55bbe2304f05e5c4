"""The manual's pages, and the generated text between their markers."""

import re
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).parents[2]
_MARKED = re.compile(r"(<!--generated:(\w+)-->\n)(.*?)(<!--end-->)", re.DOTALL)


def pages() -> list[Path]:
    return [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def marked(page: Path) -> list[tuple[str, str]]:
    """The name and the present text of each generated part."""
    return [(match[2], match[3].strip()) for match in _MARKED.finditer(page.read_text(encoding="utf-8"))]


def fill(page: Path, name: str, text: str) -> None:
    old = page.read_text(encoding="utf-8")
    new = _MARKED.sub(lambda match: f"{match[1]}{text}\n\n{match[4]}" if match[2] == name else match[0], old)
    if new != old:
        page.write_text(new, encoding="utf-8")


def table(headings: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    def line(cells: Iterable[object]) -> str:
        return "| " + " | ".join(str(cell).replace("|", r"\|") for cell in cells) + " |"

    headings = list(headings)
    return "\n".join([line(headings), "|---" * len(headings) + "|", *map(line, rows)])


def code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
