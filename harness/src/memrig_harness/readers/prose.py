"""Rows from Markdown and plain text: a document's tables, or else a row for each note."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from markdown_it import MarkdownIt

from memrig_harness.readers.parsing import Known, Placed, UnknownLayoutError
from memrig_harness.readers.tables import Line, from_grid

WRAPPED = 60
"""A line this long, with no sentence end, is joined to the next if that starts in lower case."""
_BULLET = re.compile(r"\s*(?:[-*•]|\d\d?[.)])\s+")
_INLINE = MarkdownIt("commonmark", {"html": False})


def from_markdown(text: str, known: Known, notes: list[str], *, tables: bool) -> Iterator[Placed]:
    lines = re.split(r"\r\n|\r|\n", text)
    tokens = MarkdownIt("commonmark").enable("table").disable("inline").parse(text)
    counts = Counter(token.type for token in tokens)
    left_out = {"headings": counts["heading_open"], "HTML blocks": counts["html_block"]}
    left_out["code blocks"] = counts["fence"] + counts["code_block"]
    if tables and counts["table_open"]:
        left_out["paragraphs"], unknown = counts["paragraph_open"], []
        for start, stop in (t.map for t in tokens if t.type == "table_open" and t.map):
            grid = (Line(n + 1, _cells(lines[n])) for n in range(start, stop) if n != start + 1)
            try:
                yield from from_grid(grid, known, notes, "line")
            except UnknownLayoutError as error:
                unknown.append(error)
        if len(unknown) == counts["table_open"]:
            raise unknown[0]
        left_out["tables with no known header"] = len(unknown)
    else:
        left_out["tables"] = counts["table_open"]
        for opening, token in pairwise(tokens):
            if opening.type == "paragraph_open" and token.map:
                paragraph = " ".join(line.strip() for line in token.content.split("\n"))
                yield f"line {token.map[0] + 1}", {"statement": paragraph}
    if skipped := [f"{what}: {count:,}" for what, count in left_out.items() if count]:
        notes.append(f"Left out: {'; '.join(skipped)}.")


def from_text(text: str) -> Iterator[Placed]:
    notes: list[tuple[int, list[str]]] = []
    wrapped = False
    for number, line in enumerate(re.split(r"\r\n|\r|\n", text), start=1):
        bullet = _BULLET.match(line)
        if content := line[bullet.end() if bullet else 0 :].strip():
            if bullet or not (wrapped and content[0].islower()):
                notes.append((number, []))
            notes[-1][1].append(content)
        wrapped = len(content) >= WRAPPED and not content.rstrip("\"')”").endswith(tuple(".!?"))
    return ((f"line {number}", {"statement": " ".join(parts)}) for number, parts in notes)


def _cells(line: str) -> list[str]:
    """Split here, since Markdown would silently drop a row's extra cells."""
    row = re.sub(r"^[\s>]*\|?|(?<!\\)\|\s*$", "", line)
    return [_plain_text(cell.strip().replace("\\|", "|")) for cell in re.split(r"(?<!\\)\|", row)]


def _plain_text(cell: str) -> str:
    """Without emphasis, links and escapes."""
    if not re.search(r"[*_`\[&\\]", cell):
        return cell
    return "".join(token.content for token in _INLINE.parseInline(cell)[0].children or ())
