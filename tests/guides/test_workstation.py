"""Jupyter's front end is always played. Its kernel is a real IPython, and on a GPU Ollama is real too."""

import importlib.util
import json
import os
import shlex
import shutil
import socket
from pathlib import Path

import pytest
from reader import ON_GPU, STANDINS, Reader

TELL_PRIORITY = "import xsched; print('priority', xsched.get_priority())\n"
MODEL = "smollm2:135m"


def play(reader: Reader, program: str, arguments: str) -> None:
    """The scripts have a folder of their own, since a script would find a `torch` beside it first."""
    script = STANDINS / "programs" / f"{program}.py"
    reader.add_program(program, f"exec python {shlex.quote(str(script))} {arguments}")


def priorities_of_cells(reader: Reader) -> list[int]:
    lines = reader.log("jupyter.log").splitlines()
    return [int(line.split()[1]) for line in lines if line.startswith("priority ")]


def add_model(reader: Reader) -> None:
    """In place of the download that a first `ollama run` makes."""
    reader.wait_until("Ollama listens", lambda: reader.run("ollama list")[0] == 0)
    if ON_GPU:
        (reader.folder / "Modelfile").write_text(
            f'FROM "{Path(os.environ["XSCHED_TEST_GGUF"]).resolve()}"\nPARAMETER num_predict 32\n'
        )
        status, output = reader.run(f"ollama create {MODEL}")
        assert status == 0, output


def test_the_guide(reader: Reader) -> None:
    cells = [cell + TELL_PRIORITY for cell in [*reader.blocks("python"), ""]]
    (reader.folder / "cells.json").write_text(json.dumps(cells))
    play(reader, "jupyter", "cells.json")
    if not ON_GPU:
        play(reader, "ollama", '"$@"')
    elif real := shutil.which("ollama"):
        reader.add_program("ollama", f'HOME=$PWD exec {shlex.quote(real)} "$@"')
    with socket.create_server(("127.0.0.1", 0)) as free:
        reader.environment["OLLAMA_HOST"] = f"127.0.0.1:{free.getsockname()[1]}"
    reader.environment |= {"OLLAMA_MODELS": str(reader.scratch / "models"), "OLLAMA_NO_CLOUD": "1"}
    reader.environment["IPYTHONDIR"] = str(reader.scratch / "ipython")

    lacks = {}
    if not importlib.util.find_spec("IPython"):
        lacks["A notebook"] = "IPython"
    if ON_GPU and not (shutil.which("ollama") and os.environ.get("XSCHED_TEST_GGUF")):
        lacks["Ollama"] = "ollama on the path, and a small model in XSCHED_TEST_GGUF"
    jobs = {"Training beside the desktop": "train.py", "A notebook": "notebook", "Ollama": "ollama"}

    def check_cells() -> None:
        reader.wait_until("the cells have run", lambda: len(priorities_of_cells(reader)) == len(cells))
        assert priorities_of_cells(reader) == [0, 10, 0]

    reader.follow(
        works={job for section, job in jobs.items() if section not in lacks},
        before={"xsched ps -o job,pri,state,mem": check_cells, "ollama run": lambda: add_model(reader)},
        leave_out=lacks,
    )
    if lacks:
        pytest.skip("; ".join(f"the section {section!r} needs {what}" for section, what in lacks.items()))
