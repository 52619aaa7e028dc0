"""The ways of sharing a device that are compared."""

import re
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Arm:
    name: str
    preload: bool = False
    level: int | None = None
    """The level that is asked for and must be in force. Without one, any will do."""
    is_variant: bool = False
    settings: tuple[tuple[str, str], ...] = ()
    """A variant's variables. They override the others, and `LD_PRELOAD` replaces the library."""

    def like(self, model: "Arm") -> "Arm":
        """This variant at the level of a case's own arm, unless it names one."""
        return Arm(self.name, True, self.level or model.level, True, self.settings)


ALONE = Arm("alone")
"""The baseline: the workers of `NONE`, one at a time."""
NONE = Arm("none")
MPS = Arm("mps")
LEVEL1 = Arm("level1", preload=True, level=1)
LEVEL2 = Arm("level2", preload=True, level=2)
LEVEL3 = Arm("level3", preload=True, level=3)
XSCHED = Arm("xsched", preload=True)
LIMIT = Arm("limit", preload=True, level=3)
"""A memory limit, with a second process in the job."""
RESERVE = Arm("reserve", preload=True, level=3)
"""Beside another job's unfilled reserve."""
SWAP = Arm("swap", preload=True)
CHECKPOINT = Arm("checkpoint")
"""No scheduler: the runner moves programs with NVIDIA's checkpoint call."""

LEVELS = (LEVEL1, LEVEL2, LEVEL3)
ALL = (NONE, MPS, *LEVELS)
SELECTABLE = (*ALL, LIMIT, RESERVE, CHECKPOINT, SWAP)


def variant(text: str) -> Arm:
    """Reads `NAME` or `NAME:KEY=VALUE,...`. A value may hold commas, unless `KEY=` follows one."""
    name, _, assignments = (part.strip() for part in text.partition(":"))
    if not re.fullmatch(r"[\w.-]{1,32}", name, re.ASCII):
        raise ValueError(f"{name!r} is not a name of up to 32 letters, digits, dots and dashes")
    if name in [arm.name for arm in (ALONE, *SELECTABLE)]:
        raise ValueError(f"{name!r} is the name of an arm")
    settings = {}
    for assignment in re.split(r"\s*,\s*(?=[A-Z_][A-Z\d_]*=|$)", assignments):
        if found := re.fullmatch(r"([A-Z_][A-Z\d_]*)=(.*)", assignment):
            settings[found[1]] = found[2]
        elif assignment:
            raise ValueError(f"{assignment!r} is not KEY=VALUE, with the key in capitals")
    for key in settings.keys() & {"XSCHED_DOMAIN", "XSCHED_REPORT"}:
        raise ValueError(f"{key} is set by the benchmark")
    if "LD_PRELOAD" in settings:
        library = Path(settings["LD_PRELOAD"]).expanduser()
        if not library.is_file():
            raise ValueError(f"LD_PRELOAD: {str(library)!r} is no file")
        settings["LD_PRELOAD"] = str(library.resolve())
    if (level := settings.get("XSCHED_MAX_LEVEL")) not in (None, "1", "2", "3"):
        raise ValueError(f"XSCHED_MAX_LEVEL must be 1, 2 or 3, not {level!r}")
    return Arm(name, True, int(level) if level else None, True, tuple(settings.items()))
