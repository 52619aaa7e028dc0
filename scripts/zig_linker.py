#!/usr/bin/env python3
"""The linker and C compiler of scripts/package: `zig cc` for $ZIG_TARGET, taught `-Bsymbolic-functions`.

Zig has only `-Bsymbolic`. For a library that exports no data it binds the same, but also sets DF_SYMBOLIC,
with which the library's own `dlsym(RTLD_DEFAULT)` would search it before all others. So that flag is cleared.
"""

import os
import struct
import subprocess
import sys
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.enums import ENUM_DT_FLAGS

WANTED = "-Bsymbolic-functions"


def clear_symbolic(library: Path) -> None:
    with library.open("r+b") as file:
        dynamic = ELFFile(file).get_section_by_name(".dynamic")
        for index, tag in enumerate(dynamic.iter_tags()):
            if tag["d_tag"] == "DT_FLAGS":
                file.seek(dynamic["sh_offset"] + index * dynamic["sh_entsize"] + struct.calcsize("<Q"))
                file.write(struct.pack("<Q", tag["d_val"] & ~ENUM_DT_FLAGS["DF_SYMBOLIC"]))


def main(arguments: list[str]) -> int:
    translated = [argument.replace(WANTED, "-Bsymbolic") for argument in arguments]
    zig = ["cargo-zigbuild", "zig", "cc", "--", "-target", os.environ["ZIG_TARGET"]]
    status = subprocess.call([*zig, *translated])
    if status == 0 and translated != arguments:
        clear_symbolic(Path(arguments[arguments.index("-o") + 1]))
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
