"""Reads a guide's commands, and compares what they print with what the page shows."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

BLOCK_OR_HEADING = re.compile(
    r"^```(?P<language>\w*)\n(?P<text>.*?)^```$|^#+ (?P<heading>[^\n]*)", re.M | re.S
)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.M)
HEADINGS = re.compile(r" *[A-Z][A-Z0-9]+( +[A-Z][A-Z0-9]+)+ *")
OMISSION = "..."
# These columns repeat what a command has set, so their numbers are no matter of chance.
SETTINGS = {"PRI", "SHARE", "CAP", "TARGET"}
ALWAYS_FIT = {"PID", "JOB", "PRI", "STATE"}
CHANCE = (
    r"\bj[0-9a-f]{12}\b",  # a job's id
    r"\b(?=[a-f]*\d)[0-9a-f]{6}\b",  # a device's
    r"NVIDIA [A-Z]+\d+( \d+GB HBM\d)?|Stand-in GPU( \d)?",
    r"(?<![\w.])(\d+(\.\d+)?( ?([KMGT]i?B|B|[num]?s)\b|[KMGT]\b|[dhm](?![a-z]))?)+",  # a number, size or time
)


@dataclass(frozen=True)
class Step:
    section: str
    command: str
    output: str
    output_at: int
    """Its place in the page."""


def blocks(page: str, language: str) -> Iterator[tuple[str, re.Match[str]]]:
    """Each block in that language, after the heading that it stands under."""
    section = ""
    for found in BLOCK_OR_HEADING.finditer(page):
        section = found["heading"] or section
        if found["language"] == language:
            yield section, found


def steps(page: str) -> Iterator[Step]:
    for section, block in blocks(page, "console"):
        assert block["text"].startswith("$ "), f"a console block under {section!r} starts with no command"
        for found in COMMAND.finditer(page, *block.span("text")):
            yield Step(section, found[1], found[2], found.start(2))


def with_outputs(page: str, outputs: Mapping[Step, str]) -> str:
    """The page with other output. Where it leaves out the end of one, it still does."""
    for step, output in reversed(list(outputs.items())):
        shown = step.output.splitlines()
        lines = output.splitlines()
        if shown[-1:] == [OMISSION]:
            lines[len(shown) - 1 :] = [OMISSION]
        new = "".join(f"{line}\n" for line in lines)
        page = page[: step.output_at] + new + page[step.output_at + len(step.output) :]
    return page


def essence(output: str, chance: Sequence[str]) -> Iterator[str]:
    """Its lines, with single spaces, and with `#` for whatever matches a pattern of `chance`."""

    def blur(text: str) -> str:
        for pattern in chance:
            text = re.sub(pattern, "#", text)
        return " ".join(text.split())

    def row(headings: list[str], line: str) -> str:
        cells = zip(headings, line.split(None, len(headings) - 1), strict=False)
        return " ".join(cell.strip() if heading in SETTINGS else blur(cell) for heading, cell in cells)

    for _, paragraph in groupby(output.splitlines(), lambda line: line.strip() in ("", OMISSION)):
        lines = iter(paragraph)
        for line in filter(str.strip, lines):
            if HEADINGS.fullmatch(line):
                yield " ".join(line.split())
                # Equals are listed by their pids.
                yield from sorted(row(line.split(), rest) for rest in lines)
            else:
                yield blur(line)


def agrees(shown: str, printed: str, chance: Sequence[str] = CHANCE) -> bool:
    """Whether the page shows what was printed. A line of three dots there stands for any lines."""
    lines = (r"(.*\n)*" if line == OMISSION else re.escape(f"{line}\n") for line in essence(shown, chance))
    return bool(re.fullmatch("".join(lines), "".join(f"{line}\n" for line in essence(printed, chance))))


def common_columns(shown: str, printed: str) -> tuple[str, str]:
    """For the usual table of `ps`, where the width of the figures decides how much else fits.

    `FOR` goes too: it may or may not still tell of the time before the last command.
    """
    tables = [text.partition("\n\n") for text in (shown, printed)]
    headings = [table.partition("\n")[0].split() for table, _, _ in tables]
    common = set(headings[0]) & set(headings[1]) - {"FOR", "COMMAND"}
    if not common >= ALWAYS_FIT:
        return shown, printed

    def cut(table: str, names: list[str]) -> str:
        rows = (zip(names, line.split(), strict=False) for line in table.splitlines())
        return "".join(" ".join(cell for name, cell in row if name in common) + "\n" for row in rows)

    first, second = (
        cut(table, names) + "\n" + rest for (table, _, rest), names in zip(tables, headings, strict=True)
    )
    return first, second
