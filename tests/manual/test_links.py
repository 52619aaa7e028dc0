"""Every link in the manual leads somewhere, and the README leads to every page."""

import re
import subprocess
from collections import Counter
from pathlib import Path
from urllib.parse import unquote

ROOT = Path(__file__).resolve().parents[2]

FENCED = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)
CODE = re.compile(r"`[^`\n]*`")
LINK = re.compile(r"\]\(([^)\s]+)[^)]*\)|^\[[^]\n]+\]: +(\S+)", re.MULTILINE)
# A name in capitals is a placeholder.
MENTION = re.compile(r"docs/[a-z0-9/_-]+\.md(?:#[\w-]+)?")


def files(*patterns: str) -> list[Path]:
    """Those that git tracks, or would."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *patterns]
    names = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout.split("\0")
    return [ROOT / name for name in names if (ROOT / name).is_file()]


def links(text: str) -> list[str]:
    """The relative ones."""
    found = (inline or defined for inline, defined in LINK.findall(CODE.sub("", FENCED.sub("", text))))
    return [link for link in found if not re.match(r"\w+:", link)]


def anchors(text: str) -> set[str]:
    """Those that GitHub makes of the headings."""
    headings = re.findall(r"^#+ +(.*?) *$", FENCED.sub("", text), re.MULTILINE)
    titles = (re.sub(r"\]\(.*?\)", "", heading).lower() for heading in headings)
    counts = Counter(re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles)
    return {f"{name}-{nth}" if nth else name for name, count in counts.items() for nth in range(count)}


def target(page: Path, link: str) -> Path:
    name = unquote(link.partition("#")[0])
    return (page.parent / name).resolve() if name else page


def resolves(page: Path, link: str) -> bool:
    file, anchor = target(page, link), link.partition("#")[2]
    if anchor and file.suffix == ".md":
        return file.is_file() and anchor in anchors(file.read_text())
    return file.exists()


def test_a_missing_file_or_heading_is_found_and_code_is_passed_over(tmp_path: Path) -> None:
    page = tmp_path / "page.md"
    page.write_text(
        "# `xsched ps`, [again](#xsched-ps-again)\n## Same\n## Same\n```\n# Comment\n[a](code.md)\n```\n"
        "[b](page.md#same-1) `[c](span.md)` [d](https://example.org/x.md) [e](#comment) ![f](gone.svg)\n"
        "[g]: gone.md#same\n"
    )
    broken = [link for link in links(page.read_text()) if not resolves(page, link)]
    assert broken == ["#comment", "gone.svg", "gone.md#same"]


def test_every_link_resolves() -> None:
    found = [(page, link) for page in files("*.md") for link in links(page.read_text())]
    broken = [f"{page.relative_to(ROOT)}: {link}" for page, link in found if not resolves(page, link)]
    assert found
    assert not broken, "\n".join(["these links lead nowhere:", *broken])


def test_every_page_that_the_source_mentions_exists() -> None:
    sources = files(":!*.md")
    found = [(file, name) for file in sources for name in MENTION.findall(file.read_text(errors="replace"))]
    readme = ROOT / "README.md"
    broken = [f"{file.relative_to(ROOT)}: {name}" for file, name in found if not resolves(readme, name)]
    assert found
    assert not broken, "\n".join(["these pages or headings do not exist:", *broken])


def test_the_readme_leads_to_every_page() -> None:
    unreached = set(files("CHANGELOG.md", "docs/*.md", "deploy/*.md"))
    reached = [ROOT / "README.md"]
    for page in reached:
        new = {target(page, link) for link in links(page.read_text())} & unreached
        unreached -= new
        reached.extend(new)
    assert not unreached, f"no links lead to {sorted(str(page.relative_to(ROOT)) for page in unreached)}"
