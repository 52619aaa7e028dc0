"""Plays Jupyter and the person at it: runs the cells in a JSON file in IPython, and then stays."""

import json
import signal
import sys
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell

shell = InteractiveShell.instance()
for cell in json.loads(Path(sys.argv[1]).read_text()):
    shell.run_cell(cell).raise_error()
    sys.stdout.flush()
signal.pause()
