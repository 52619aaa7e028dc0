"""Reads a guide's commands, and compares what they print with what the page shows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

BLOCK_OR_HEADING = re.compile(
    r"^```(?P<language>\w*)\n(?P<text>.*?)^```$|^#+ (?P<heading>[^\n]*)", re.M | re.S
)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.M)
HEADINGS = re.compile(r" *[A-Z][A-Z0-9]+( +[A-Z][A-Z0-9]+)+ *")
OMISSION = "..."
# These columns repeat what a command has set, so their numbers are no matter of chance.
SETTINGS = {"PRI", "SHARE", "CAP", "TARGET"}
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


def blocks(page: str, language: str) -> Iterator[tuple[str, str]]:
    """The text of each block in that language, after the heading that it stands under."""
    section = ""
    for found in BLOCK_OR_HEADING.finditer(page):
        section = found["heading"] or section
        if found["language"] == language:
            yield section, found["text"]


def steps(page: str) -> Iterator[Step]:
    for section, text in blocks(page, "console"):
        assert text.startswith("$ "), f"a console block under {section!r} starts with no command"
        yield from (Step(section, *found) for found in COMMAND.findall(text))


def essence(output: str, chance: Sequence[str]) -> Iterator[str]:
    """Its lines, with single spaces, and with `#` for whatever matches a pattern of `chance`."""

    def blur(text: str) -> str:
        for pattern in chance:
            text = re.sub(pattern, "#", text)
        return " ".join(text.split())

    headings: list[str] = []
    for line in output.splitlines():
        if not line.strip():
            headings = []
        elif HEADINGS.fullmatch(line):
            headings = line.split()
            yield " ".join(headings)
        elif headings:
            cells = zip(headings, line.split(None, len(headings) - 1), strict=False)
            yield " ".join(cell.strip() if heading in SETTINGS else blur(cell) for heading, cell in cells)
        else:
            yield blur(line)


def agrees(shown: str, printed: str, chance: Sequence[str] = CHANCE) -> bool:
    """Whether the page shows what was printed. A line of three dots there stands for any lines."""
    lines = (r"(.*\n)*" if line == OMISSION else re.escape(f"{line}\n") for line in essence(shown, chance))
    return bool(re.fullmatch("".join(lines), "".join(f"{line}\n" for line in essence(printed, chance))))
