"""The results as tables for the documentation."""

from collections.abc import Callable, Mapping, Sequence

from .arms import ALONE
from .results import Row, number, target_lines

TOKEN_FIGURES = {
    "Prompts": "requests",
    "First token, p50 ms": "first_p50_ms",
    "p99": "first_p99_ms",
    "p99 without queueing": "unqueued_p99_ms",
    "Later tokens, p50 ms": "p50_ms",
    "their p99": "p99_ms",
    "`background`": "background",
    "`of_time_left`": "of_time_left",
}


def table(lines: Sequence[Sequence[str]]) -> str:
    head, *body = lines
    cells = ([cell.replace("|", "\\|") for cell in line] for line in [head, ["---"] * len(head), *body])
    return "\n".join(f"| {' | '.join(line)} |" for line in cells) if body else ""


def overview(rows: Sequence[Row]) -> str:
    """A line for each case with requests beside a job."""
    cases = {row.case: None for row in rows if "p99_ratio" in row.figures}
    arms = list(dict.fromkeys(row.arm for row in rows if row.case in cases))
    found = {(row.case, row.arm): row for row in rows}

    def each(case: str, text: Callable[[Row], str]) -> list[str]:
        return [text(found[case, arm]) if (case, arm) in found else "" for arm in arms]

    def cell(row: Row) -> str:
        if row.problem:
            return "failed"
        if row.arm == ALONE.name:
            return f"{row.spread('p99_ms', 2)} ms"
        return f"{row.spread('p99_ratio', 2)}, {number(row.figures['background'], 2)}"

    def listed(case: str, figure: str) -> str:
        return " / ".join(filter(None, each(case, lambda row: number(row.figures.get(figure), 0))))

    head = ["Case", *("p99 alone" if arm == ALONE.name else f"`{arm}`" for arm in arms), "Requests", "SM MHz"]
    lines = [[f"`{c}`", *each(c, cell), listed(c, "requests"), listed(c, "sm_mhz")] for c in cases]
    legend = (
        "Each cell is `p99_ratio`, then `background`. Requests, in one run, and clocks are listed by arm."
    )
    return f"{legend}\n\n{table([head, *lines])}" if lines else ""


def tokens(rows: Sequence[Row]) -> str:
    lines = [
        [f"`{row.case}`", f"`{row.arm}`", *(row.spread(figure, 2) for figure in TOKEN_FIGURES.values())]
        for row in rows
        if "first_p99_ms" in row.figures and not row.problem
    ]
    return table([["Case", "Arm", *TOKEN_FIGURES], *lines])


def report(rows: Sequence[Row], machine: Mapping[str, object], runs: int) -> str:
    where = f"{machine['card']} with driver {machine['driver']}" if machine["card"] else machine["processor"]
    spread = (
        f"The median of {runs} runs, with the lowest and highest in brackets." if runs > 1 else "One run."
    )
    targets = [[f"`{line[0]}`", f"`{line[1]}`", *line[2:]] for line in target_lines(rows)]
    targets_table = table([["Case", "Arm", "Target", "Measured", "Verdict"], *targets])
    return (
        "\n\n".join(filter(None, [f"{where}. {spread}", overview(rows), tokens(rows), targets_table])) + "\n"
    )
