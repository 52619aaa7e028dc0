"""Rows of figures, their targets, and their forms as text and JSON."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Target:
    figure: str
    relation: Literal["<=", "<", ">="]
    bound: float

    def met_by(self, value: float) -> bool:
        return {"<=": value <= self.bound, "<": value < self.bound, ">=": value >= self.bound}[self.relation]

    def __str__(self) -> str:
        return f"{self.figure} {self.relation} {self.bound:g}"


@dataclass
class Row:
    case: str
    arm: str
    figures: dict[str, float] = field(default_factory=dict)
    targets: Sequence[Target] = ()
    latencies: Sequence[float] = ()
    problem: str | None = None
    runs: Sequence[dict[str, float]] = ()
    """The figures of each run. `figures` has their medians."""

    @classmethod
    def of_runs(cls, rows: Sequence["Row"]) -> "Row":
        """Merges the rows that one arm got in the runs of one case."""
        runs = [row.figures for row in rows if row.figures]
        names = dict.fromkeys(name for figures in runs for name in figures)
        return cls(
            rows[0].case,
            rows[0].arm,
            {name: median([run[name] for run in runs if name in run]) for name in names},
            rows[0].targets,
            [latency for row in rows for latency in row.latencies],
            next((row.problem for row in rows if row.problem), None),
            runs,
        )

    def values(self, figure: str) -> list[float]:
        return [run[figure] for run in self.runs if figure in run]

    def spread(self, figure: str, decimals: int = 3) -> str:
        """The median, and the lowest and highest if they differ."""
        values = self.values(figure) or [0]
        low, high = number(min(values), decimals), number(max(values), decimals)
        return number(self.figures.get(figure), decimals) + (f" ({low} to {high})" if low != high else "")

    def verdict_with_runs(self, target: Target) -> str:
        values = self.values(target.figure)
        met = sum(map(target.met_by, values))
        return self.verdict(target) + (
            f" (runs that met it: {met} of {len(values)})" if 0 < met < len(values) else ""
        )

    def verdict(self, target: Target) -> str:
        return "met" if target.met_by(self.figures[target.figure]) else "missed"

    def as_json(self) -> dict[str, Any]:
        return {
            "case": self.case,
            "arm": self.arm,
            "problem": self.problem,
            "figures": self.figures,
            "runs": self.runs,
            "targets": {} if self.problem else {str(target): self.verdict(target) for target in self.targets},
            "latencies_us": [round(latency * 1e6) for latency in self.latencies],
        }


def median(values: Sequence[float]) -> float:
    """The median of whole numbers is a whole number too."""
    return statistics.median_low(values) if isinstance(values[0], int) else statistics.median(values)


def number(value: float | None, decimals: int = 3) -> str:
    if value is None:
        return ""
    return f"{value:.0f}" if isinstance(value, int) or abs(value) >= 100 else f"{value:.{decimals}f}"


def table(lines: Sequence[Sequence[str]], numeric: range) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(widths[index]) if index in numeric else cell.ljust(widths[index])
            for index, cell in enumerate(line)
        ).rstrip()
        for line in lines
    )


def figures_table(rows: Sequence[Row]) -> str:
    """One case: a column per arm, then its targets."""
    names = dict.fromkeys(name for row in rows for name in row.figures)
    lines = [
        ["", *(row.arm for row in rows)],
        *([name, *(row.spread(name) for row in rows)] for name in names),
    ]
    verdicts = (
        " ".join(filter(None, [f"{arm}:", target, verdict]))
        for _, arm, target, _, verdict in target_lines(rows)
    )
    return "\n".join([table(lines, numeric=range(1, len(rows) + 1)), *verdicts])


def target_lines(rows: Iterable[Row]) -> list[list[str]]:
    """Case, arm, target, what was measured and the verdict, for each target and each failure."""
    lines = []
    for row in rows:
        if row.problem:
            lines.append([row.case, row.arm, "", "", f"FAILED: {row.problem}"])
            continue
        for target in row.targets:
            lines.append(
                [row.case, row.arm, str(target), row.spread(target.figure), row.verdict_with_runs(target)]
            )
    return lines


def targets_table(rows: Iterable[Row]) -> str:
    return table([["case", "arm", "target", "measured", ""], *target_lines(rows)], numeric=range(3, 4))
