"""Tables in each output format. Text stays text in all of them."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from attrs import frozen

from memrig.panels import Metric, Table
from memrig_harness.report.numbers import counts, figure

Cell = str | Metric
_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # or, after a row's end, it would be read as a length
    "]": "{]}",
    "*": "{*}",
}


@frozen
class TextTable:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    """The first cell names the row."""
    note: str = ""
    decimals: int = 3

    @classmethod
    def of(cls, title: str, table: Table) -> "TextTable":
        columns = list(dict.fromkeys(column for row in table.values() for column in row))
        rows: list[list[Cell]] = [
            [name, counts(row.values()), *(row.get(column, Metric()) for column in columns)]
            for name, row in table.items()
        ]
        return cls("", [title, "n", *columns], rows)

    @property
    def texts(self) -> list[list[str]]:
        return [
            [cell if isinstance(cell, str) else figure(cell, self.decimals) for cell in row]
            for row in self.rows
        ]


def printable(text: str) -> str:
    """One line, with no character that a terminal or a typesetter would act on."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def markdown_text(text: str) -> str:
    # An underscore inside a word and a bracket that opens no link are plain already.
    active = r"[\\`*<>|&$~#]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|^[-+](?= )|[.)](?<=^\d.)(?= )"
    return re.sub(active, r"\\\g<0>", printable(text))


def markdown(tables: Iterable[TextTable]) -> str:
    blocks = []
    for table in tables:
        head, *body = ([markdown_text(cell) for cell in r] for r in (table.columns, *table.texts))
        lines = [f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *body)]
        title = f"**{markdown_text(table.title)}**" if table.title else ""
        blocks += [title, "\n".join(lines), markdown_text(table.note)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def latex(tables: Iterable[TextTable]) -> str:
    def text(plain: str) -> str:
        return "".join(_LATEX.get(char, char) for char in printable(plain))

    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    for table in tables:
        head, *body = (" & ".join(map(text, row)) + r" \\" for row in (table.columns, *table.texts))
        lines += [
            r"\begin{table}",
            rf"\caption{{{text(f'{table.title}. {table.note}'.strip())}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{'l' * len(table.columns)}}}",
            *(r"\toprule", head, r"\midrule", *body, r"\bottomrule"),
            *(r"\end{tabular}}", r"\end{table}"),
        ]
    return "\n".join(lines) + "\n"


def comma_separated(tables: Iterable[TextTable]) -> str:
    """A line for each cell, with figures in full."""

    def text(plain: str) -> str:
        formula = plain.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{printable(plain)}" if formula else printable(plain)

    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(["table", "row", "column", "value", "low", "high", "n", "text"])
    for table in tables:
        for name, *cells in table.rows:
            for column, cell in zip(table.columns[1:], cells, strict=True):
                metric = Metric() if isinstance(cell, str) else cell
                place = map(text, (table.title, str(name), column))
                words = text(cell) if isinstance(cell, str) else ""
                writer.writerow(
                    [*place, metric.value, metric.low, metric.high, metric.n or None, words]
                )
    return output.getvalue()
