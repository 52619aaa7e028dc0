"""Measures what xsched gives an urgent program, and what it costs the others."""

import argparse
import dataclasses
import importlib.util
import json
import shutil
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import markdown, mps
from .arms import MPS, SELECTABLE, Arm, variant
from .case import Case, Options
from .cases import CASES
from .machine import ROOT, Machine, default_bin_dir, find_gpu
from .results import figures_table, table, targets_table
from .runner import Outcome, Plan, execute, exit_on_termination

SHORT_REQUESTS = 16


def cases_named(name: str) -> list[Case]:
    exact = [case for case in CASES if case.name == name]
    if found := exact or [case for case in CASES if name == "all" or case.name.startswith(f"{name}-")]:
        return found
    raise argparse.ArgumentTypeError(f"no case is called {name!r}; see --list")


def arm_names(text: str) -> list[str]:
    names, known = text.split(","), [arm.name for arm in SELECTABLE]
    if not set(names) <= set(known):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of {', '.join(known)}")
    return names


def variant_arm(text: str) -> Arm:
    try:
        return variant(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def selection(text: str) -> dict[str, list[str] | None]:
    """`CASE` or `CASE:ARMS`: the cases' names, each with the arms that are asked for."""
    name, colon, arms = text.partition(":")
    return {case.name: arm_names(arms) if colon else None for case in cases_named(name)}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("cases", nargs="*", type=selection, metavar="CASE[:ARMS]", help="a name, its first words, or `all`")
    add("--arms", type=arm_names, help="arms to run, with commas between them (default: see --list)")
    add("--requests", type=int, help=f"requests per arm (default: {Options.requests})")
    add("--rounds", type=int, default=Options.rounds, help="turns that each arm gets (default: %(default)s)")
    add("--runs", type=int, default=Options.runs, help="repeats of each case, for the spread (default: 1)")
    add("--seconds", type=float, help="fewer requests, to fit this time; none and mps get a third of it")
    add(
        "--variant",
        type=variant_arm,
        action="append",
        default=[],
        metavar="NAME[:KEY=VALUE,...]",
        help="one more arm with these variables; LD_PRELOAD names another build. Repeat it for more",
    )
    add("--device-times", action="store_true", help="also time PyTorch's requests on the device")
    add("--no-clocks", action="store_true", help="do not read the GPU's clock and power")
    add("--seed", type=int, default=Options.seed, help="of pauses and signals (default: %(default)s)")
    add("--timeout", type=float, default=Options.timeout, help="seconds to a hang (default: %(default)s)")
    add("--short", action="store_true", help="every case that needs no GPU, briefly: checks results only")
    add("--json", action="store_true", help="print JSON, and send the tables to stderr")
    add("--output", type=Path, default=ROOT / "target/bench.json", help="JSON, rewritten after each case")
    add("--markdown", type=Path, help="a file for tables in Markdown, rewritten after each case")
    add("--bin-dir", type=Path, default=default_bin_dir(), help="prebuilt binaries (or XSCHED_BIN_DIR)")
    add("--list", action="store_true", help="list the cases")
    arguments = parser.parse_args()
    if arguments.requests is None:
        arguments.requests = SHORT_REQUESTS if arguments.short else Options.requests
    if not 1 <= arguments.rounds <= arguments.requests:
        parser.error("--rounds must be from 1 to the number of requests")
    if not 0 < arguments.timeout <= 3600:
        parser.error("--timeout must be above 0 and at most 3600")
    if not 1 <= arguments.runs <= 100:
        parser.error("--runs must be from 1 to 100")
    if arguments.seconds is not None and not 0 < arguments.seconds <= 3600:
        parser.error("--seconds must be above 0 and at most 3600")
    if len({arm.name for arm in arguments.variant}) < len(arguments.variant):
        parser.error("two variants have the same name")
    return arguments


def choose_cases(arguments: argparse.Namespace, machine: Machine) -> dict[str, list[str] | None]:
    """The names of the cases, each with those of its arms. Of two mentions, the later counts."""
    if arguments.cases:
        return {name: arms or arguments.arms for named in arguments.cases for name, arms in named.items()}
    on_gpu = bool(machine.gpu) and not arguments.short
    suited = [case for case in CASES if case.roles[0].program.needs_gpu == on_gpu]
    return {case.name: arguments.arms for case in suited if case.headline or arguments.short}


def make_plan(chosen: Mapping[str, Sequence[str] | None], variants: Sequence[Arm], machine: Machine) -> Plan:
    plan = []
    for case in (case for case in CASES if case.name in chosen):
        names = chosen[case.name]
        arms = case.default_arms() if names is None else [arm for arm in case.arms if arm.name in names]
        arms += [arm.like(case.arms[-1]) for arm in variants]
        missing = [machine.lacks(role.program) for role in case.roles]
        missing += [module for module in case.modules if not importlib.util.find_spec(module)]
        if lacking := next(filter(None, missing), None):
            print(f"skipped {case.name}: it needs {lacking}", file=sys.stderr)
            continue
        if MPS not in case.arms or not shutil.which(mps.CONTROL):
            needed = mps.CONTROL if MPS in case.arms else "a case with the mps arm"
            for arm in [arm for arm in arms if arm.mps]:
                print(f"skipped the {arm.name} arm of {case.name}: it needs {needed}", file=sys.stderr)
                arms.remove(arm)
        if arms:
            plan.append((case, arms))
        else:
            print(f"skipped {case.name}: none of its arms is left", file=sys.stderr)
    return plan


def list_cases() -> str:
    def arms(case: Case) -> str:
        return ",".join(arm.name if arm in case.default_arms() else f"[{arm.name}]" for arm in case.arms)

    lines = [[case.name + " *" * case.headline, arms(case), case.summary] for case in CASES]
    return table([["case (* headline)", "arms [only if named]", ""], *lines], numeric=range(0))


def main() -> int:
    arguments = parse_arguments()
    if arguments.list:
        print(list_cases())
        return 0
    machine = Machine(arguments.bin_dir.resolve(), find_gpu())
    options = Options(
        **{name: getattr(arguments, name) for name in vars(Options()) if name != "clocks"},
        clocks=not arguments.no_clocks,
    )
    plan = make_plan(choose_cases(arguments, machine), arguments.variant, machine)
    if not plan:
        sys.exit("nothing to run")
    text = sys.stderr if arguments.json else sys.stdout
    began = time.monotonic()

    def save(outcome: Outcome, complete: bool) -> str:
        document = {
            "machine": machine.describe(),
            "options": dataclasses.asdict(options),
            "variants": {arm.name: dict(arm.settings) for arm in arguments.variant},
            "complete": complete,
            "reports": outcome.reports,
            "rows": [row.as_json() for row in outcome.rows],
        }
        encoded = json.dumps(document)
        arguments.output.write_text(encoded + "\n")
        if arguments.markdown:
            arguments.markdown.write_text(markdown.report(outcome.rows, machine.describe(), options.runs))
        return encoded

    def show(case: Case, outcome: Outcome) -> None:
        save(outcome, complete=False)
        rows = figures_table([row for row in outcome.rows if row.case == case.name])
        print(
            f"\n{case.name}: {case.summary} [{time.monotonic() - began:.0f} s]\n{rows}", file=text, flush=True
        )

    for file in filter(None, [arguments.output, arguments.markdown]):
        file.parent.mkdir(parents=True, exist_ok=True)
    print(
        ", ".join(f"{key} {value}" for key, value in machine.describe().items() if value),
        file=text,
        flush=True,
    )
    exit_on_termination()
    outcome = execute(plan, machine, options, show)
    print(f"\n{targets_table(outcome.rows)}", file=text)
    if options.short:
        print("The short form checks results; its times mean little.", file=text)
    encoded = save(outcome, complete=True)
    if arguments.json:
        print(encoded)
    return int(outcome.failed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
