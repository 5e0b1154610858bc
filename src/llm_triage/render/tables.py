"""A table as CSV, Markdown or LaTeX. In each, a user's text stays text."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence

from llm_triage.render import words
from llm_triage.render.blocks import Cell, Table

LONG = 35  # rows that fit a page
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi - pi rho varsigma "
    "sigma tau upsilon phi chi psi omega"
)
_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: "{" + character + "}" for character in "[]*"},  # \\ would take them as options
    **{character: f"${character}$" for character in "<>|"},
    **{chr(ord("α") + i): f"$\\{name}$" for i, name in enumerate(_GREEK.split()) if name != "-"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "−": "$-$",
    "≥": r"$\geq$",
    "≤": r"$\leq$",
    "Δ": r"$\Delta$",
    "→": r"$\to$",
    "–": "--",
    "—": "---",
    "…": r"\ldots{}",
    "’": "'",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "ł": r"\l{}",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
_RAISED = {chr(raised): chr(plain) for plain, raised in words.SUPERSCRIPTS.items()}


def csv_cell(value: object) -> object:
    """An apostrophe goes before text that a spreadsheet would run as a formula."""
    if not isinstance(value, str):
        return value
    text = words.plain(value)
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@＝＋－＠")) else text


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    buffer = io.StringIO()
    # Quotes keep a name whole where the spreadsheet's delimiter is a semicolon.
    csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC).writerows(map(csv_cell, row) for row in rows)
    return buffer.getvalue()


def to_columns(table: Table) -> list[list[object]]:
    """Each column under its heading. Numbers are unrounded, and intervals stand apart."""
    cells = table.cells
    columns: list[list[object]] = []
    for i, heading in enumerate(_flat_headings(table)):
        column = [row[i] for row in cells]
        columns.append([heading, *map(_raw, column)])
        if any(cell.ci95 is not None for cell in column):
            columns.append([f"{heading} ci95", *(cell.ci95 for cell in column)])
        for word in dict.fromkeys(word for cell in column for word in cell.extras):
            columns.append([f"{heading} {word}", *(cell.extras.get(word) for cell in column)])
    return columns


def to_csv(table: Table) -> str:
    return csv_text(zip(*to_columns(table), strict=True))


def to_markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&$~#!])", r"\\\1", words.plain(text))

    lines = [
        [escape(heading) for heading in _flat_headings(table)],
        ["---:" if numeric else "---" for numeric in table.numeric],
        *([escape(cell.text) for cell in row] for row in table.cells),
    ]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{escape(table.caption)}\n"


def to_latex(table: Table) -> str:
    """A float that shrinks to the line's width. A long table goes on in one more for each page."""
    head, start, rules = [r"\toprule"], 1, ""
    if spans := table.spans:
        head.append(_line(rf"\multicolumn{{{n}}}{{c}}{{{latex(text)}}}" for text, n in spans))
        for text, width in spans:
            rules += rf"\cmidrule(lr){{{start}-{start + width - 1}}}" * bool(text)
            start += width
        head.append(rules)
    head += [_line(latex(text) for _, text in table.headings), r"\midrule"]
    body = [_line(latex(cell.text) for cell in row) for row in table.cells]
    layout = "".join("r" if numeric else "l" for numeric in table.numeric)
    caption = rf"\caption{{{latex(table.caption)}}}\label{{tab:{words.slug(table.name)}}}"
    lines = [r"% Needs \usepackage{booktabs,graphicx}"]
    for first in range(0, len(body) or 1, LONG):
        lines += [
            *([r"\clearpage"] if first else []),
            *(r"\begin{table}[htbp]", r"\centering"),
            r"\addtocounter{table}{-1}\caption[]{Continued.}" if first else caption,
            r"\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            *(rf"\begin{{tabular}}{{{layout}}}", *head, *body[first : first + LONG]),
            *(r"\bottomrule", r"\end{tabular}}", r"\end{table}"),
        ]
    return "\n".join(lines) + "\n"


def latex(text: str) -> str:
    """ASCII that pdfLaTeX sets with no package. A letter it has no font for shows as its code."""

    def escape(piece: str) -> str:
        if piece[0] in _RAISED:
            return "$^{" + "".join(map(_RAISED.__getitem__, piece)) + "}$"
        if piece in _LATEX or piece.isascii():
            return _LATEX.get(piece, piece)
        letter, *marks = list(unicodedata.normalize("NFD", piece))
        if letter.isascii() and len(marks) == 1 and marks[0] in _ACCENTS:
            return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
        return f"(U+{ord(piece):04X})"

    text = unicodedata.normalize("NFC", words.plain(text))
    pieces = re.findall(f"[{''.join(_RAISED)}]+|.", text)
    # Two hyphens would merge into a dash.
    follow = zip(pieces, [*pieces[1:], ""], strict=False)
    return "".join(escape(piece) + "{}" * (piece == after == "-") for piece, after in follow)


def _line(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _flat_headings(table: Table) -> list[str]:
    return [f"{upper} {lower}".strip() for upper, lower in table.headings]


def _raw(cell: Cell) -> object:
    if cell.value is not None:
        return cell.value
    return None if cell.text == words.MISSING else cell.text
