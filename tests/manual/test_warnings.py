"""The troubleshooting page quotes every warning of the library, and none that is gone."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGE = (ROOT / "docs/troubleshooting.md").read_text()

LITERAL = r'"((?:[^"\\]|\\.)*)"'
WARNS = r"\b(?:warn|warn_once|error)!\(\s*"

# These warnings only pass on a text that is made elsewhere: in these files, after this code.
RELAYED = {
    "{apart}": ("sched-core/src/table/domain.rs", r"fn sharing_warning.*?format!\(\s*"),
    "{excess}": ("sched-core/src/model/terms.rs", r"write!\(\s*f,\s*"),
    "{sentence}": ("sched-core/src/model/memory.rs", r"fn unmet_reserve.*?Some\(format!\(\s*"),
    "{warning}": ("sched-core/src/settings/*.rs", r"(?:warnings\.push|Some)\(format!\(\s*(?=\"[^\"]* )"),
    "{what}": ("shim/src/binding/warnings.rs", r"\bwarn\(format_args!\(\s*"),
}


def sources(*patterns: str) -> list[str]:
    """Rust files without their tests and comments, and with continued lines joined."""
    files = [file for pattern in patterns for file in ROOT.glob(pattern)]
    texts = [
        file.read_text() for file in files if "tests" not in file.relative_to(ROOT).with_suffix("").parts
    ]
    return [
        re.sub(r"(?m)^ *//.*|\\\n\s*", "", text.partition("#[cfg(test)]\nmod tests {")[0]) for text in texts
    ]


def literals(after: str, texts: list[str]) -> set[str]:
    return {literal for text in texts for literal in re.findall(after + LITERAL, text, re.DOTALL)}


LIBRARY = sources("sched-core/src/**/*.rs", "shim/src/**/*.rs")


def warnings() -> set[str]:
    found = literals(WARNS, LIBRARY)
    for relay, (pattern, after) in RELAYED.items():
        made = literals(after, sources(pattern))
        assert relay in found and made, f"RELAYED is out of date for {relay}"
        found = found - {relay} | made
    return found


def quotes(heading: str) -> list[str]:
    """The code in the first column of each table that has this heading there."""
    tables = re.findall(rf"^\| {heading} \|.*\n((?:\|.*\n)+)", PAGE, re.MULTILINE)
    cells = [row.split("|")[1] for table in tables for row in table.splitlines()]
    return [quote for cell in cells for quote in re.findall(r"`([^`]+)`", cell)]


def is_quote(quote: str, template: str) -> bool:
    """A quote has an ellipsis where the warning has a value."""
    return quote in re.sub(r"\{[^{}]*\}", "…", template)


def test_every_warning_is_written_where_it_can_be_found() -> None:
    # The one call that has no literal is in the definition of `warn_once!`.
    unread = [call for text in LIBRARY for call in re.findall(WARNS + r'[^"\s].*', text)]
    assert unread == ["warn!($($message)*);"]


def test_the_page_quotes_every_warning() -> None:
    unquoted = every = warnings()
    for quote in quotes("Warning"):
        meant = {warning for warning in every if is_quote(quote, warning)}
        # A quote that fits several would cover a new warning by chance.
        assert len(meant) <= 1, f"`{quote}` is too short to tell these apart: {meant}"
        unquoted = unquoted - meant
    assert not unquoted, "\n".join(["docs/troubleshooting.md does not quote:", *sorted(unquoted)])


def test_the_page_quotes_nothing_that_is_gone() -> None:
    every, reasons = warnings(), quotes("Reason")
    gone = [quote for quote in quotes("Warning") if not any(is_quote(quote, warning) for warning in every)]
    gone += [reason for reason in reasons if not any(reason in text for text in LIBRARY)]
    assert reasons
    assert not gone, f"docs/troubleshooting.md quotes what the library no longer says: {gone}"
