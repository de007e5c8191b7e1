"""Rows from Markdown and plain text: a document's tables, or else a row for each note."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise

from markdown_it import MarkdownIt

from memrig_harness.readers.parsing import Known, Placed, UnknownLayoutError
from memrig_harness.readers.tables import Line, from_grid

WRAPPED = 60
"""A line this long that ends no sentence goes on in the next."""
_BULLET = re.compile(r"\s*(?:[-*•]|\d+[.)])\s+")
_MARKED = re.compile(r"(\*\*|\*|`)((?:(?!\1).)+)\1")


def from_markdown(text: str, known: Known, notes: list[str], *, tables: bool) -> Iterator[Placed]:
    lines = re.split(r"\r\n|\r|\n", text)
    tokens = MarkdownIt("commonmark").enable("table").disable("inline").parse(text)
    counts = Counter(token.type for token in tokens)
    left = {"headings": counts["heading_open"], "HTML blocks": counts["html_block"]}
    left["code blocks"] = counts["fence"] + counts["code_block"]
    if tables and counts["table_open"]:
        left["paragraphs"], unknown = counts["paragraph_open"], []
        for start, stop in (each.map for each in tokens if each.type == "table_open" and each.map):
            grid = (Line(n + 1, _cells(lines[n])) for n in range(start, stop) if n != start + 1)
            try:
                yield from from_grid(grid, known, notes, "line")
            except UnknownLayoutError as error:
                unknown.append(error)
        if len(unknown) == counts["table_open"]:
            raise unknown[0]
        left["tables with no known header"] = len(unknown)
    else:
        left["tables"] = counts["table_open"]
        for opening, token in pairwise(tokens):
            if opening.type == "paragraph_open" and token.map:
                yield from _notes(enumerate(token.content.split("\n"), start=token.map[0] + 1))
    if skipped := [f"{what}: {count:,}" for what, count in left.items() if count]:
        notes.append(f"Left out: {'; '.join(skipped)}.")


def from_text(text: str) -> Iterator[Placed]:
    return _notes(enumerate(re.split(r"\r\n|\r|\n", text), start=1))


def _notes(lines: Iterable[tuple[int, str]]) -> Iterator[Placed]:
    found: list[tuple[int, list[str]]] = []
    goes_on = False
    for number, line in lines:
        bullet = _BULLET.match(line)
        if said := line[bullet.end() if bullet else 0 :].strip():
            if bullet or not goes_on:
                found.append((number, []))
            found[-1][1].append(said)
        goes_on = len(said) >= WRAPPED and not said.rstrip("\"')”").endswith(tuple(".!?。"))
    return ((f"line {number}", {"statement": " ".join(parts)}) for number, parts in found)


def _cells(line: str) -> list[str]:
    """From the source, since Markdown would drop a row's extra cells in silence."""
    row = re.sub(r"^[\s>]*\|?|(?<!\\)\|\s*$", "", line)
    cells = (cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", row))
    return [marked[2] if (marked := _MARKED.fullmatch(cell)) else cell for cell in cells]
