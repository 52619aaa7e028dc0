"""Runs an urgent and a background program alone, together, and together under the preload."""

import argparse
import sys
from pathlib import Path

from .arms import ALONE, NONE, XSCHED
from .case import Options
from .cases import POCL
from .cases.contention import Contention
from .cases.frameworks import rivals
from .load import Kernels
from .machine import Machine, Program, default_bin_dir, find_gpu
from .results import table
from .runner import execute, exit_on_termination

CUDA = Contention(
    name="cuda",
    summary="CUDA: a 4 ms task beside 20 ms kernels",
    roles=rivals(Program.CUDA),
    arms=(NONE, XSCHED),
    request=Kernels(4, 0.004),
    step=Kernels(1, 0.020),
)
LABELS = {ALONE.name: "each alone", NONE.name: "together", XSCHED.name: "together, with xsched"}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__, allow_abbrev=False)
    parser.add_argument("--bin-dir", type=Path, default=default_bin_dir(), help="prebuilt binaries")
    machine = Machine(parser.parse_args().bin_dir.resolve(), find_gpu())
    case, requests = (CUDA, 300) if machine.gpu else (POCL, 50)
    if lacking := machine.lacks(case.roles[0].program):
        sys.exit(f"the demo needs {lacking}")

    hardware = machine.describe()
    print(
        f"{case.summary}, on {hardware['card'] or hardware['processor']}. This takes about 20 s.\n",
        flush=True,
    )
    exit_on_termination()
    outcome = execute([(case, [NONE, XSCHED])], machine, Options(requests=requests))
    if outcome.failed:
        sys.exit("\n".join(f"{LABELS[row.arm]}: {row.problem}" for row in outcome.rows if row.problem))

    lines = [["", "urgent p50", "urgent p99", "background rate"]]
    for row in outcome.rows:
        figures = row.figures
        latencies = (f"{figures[f'{p}_ms']:.1f} ms ({figures[f'{p}_ratio']:.2f}x)" for p in ("p50", "p99"))
        lines.append([LABELS[row.arm], *latencies, f"{figures['background']:.0%}"])
    level = min(report["level"] for report in outcome.reports.values())
    print(table(lines, numeric=range(1, 4)))
    print(f"\nEvery result was right. xsched preempted at level {level}.")
    print(f"The urgent program left the device free {outcome.rows[-1].figures['time_left']:.0%} of the time.")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
