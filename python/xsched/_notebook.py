"""`%%xsched -p 10`: a priority for one cell of a notebook. IPython is imported only once it has called us.

A cell magic is handed its cell as a text, and cannot `await`. So `rewrite` turns the magic's line into an
ordinary first statement, which begins a block, and the block ends at IPython's event after the cell. Between
the two the cell runs as any other, and the display of its result, which may use the device, counts too.
"""

from __future__ import annotations

import argparse
import inspect
import re
import shlex
import signal
import sys
import threading
from contextlib import ExitStack, contextmanager
from typing import Any, Iterator, NoReturn

from ._core import XSched
from ._priority import get_priority, priority

_USAGE = "%%xsched -p PRIORITY [--no-wait]"
_FIRST_LINE = re.compile(r"%%xsched(\s.*)?", re.DOTALL)
_REST_FOLLOWS = "# The rest of the cell follows."


def _refuse(why: str) -> NoReturn:
    from IPython.core.error import UsageError

    raise UsageError(why) from None


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _refuse(f"{message}. The cell has not run. Write: {_USAGE}")


def _without_preload() -> str:
    return f"""xsched is not preloaded in this kernel, so a priority would have no effect.
Start Jupyter with `xsched run -- jupyter lab`. Where something else starts the kernel, as VS Code does, run

    {shlex.quote(sys.executable)} -m ipykernel install --user --name xsched \\
        --env LD_PRELOAD "$(xsched run printenv LD_PRELOAD)"

in a terminal, and choose the Jupyter kernel "xsched"."""


def _begin(line: str, blocks: ExitStack) -> None:
    """Puts into `blocks` the one that the magic's line asks for."""
    parser = _Parser(add_help=False)
    parser.add_argument("-p", "--priority", type=int, required=True)
    parser.add_argument("--no-wait", action="store_true")
    try:
        asked = parser.parse_args(shlex.split(line, comments=True))
        if not XSched.XIsPreloaded()[1]:
            _refuse(_without_preload())
        blocks.enter_context(priority(asked.priority, wait=not asked.no_wait))
    except ValueError as why:
        parser.error(str(why))
    # The library says so only once, and perhaps in the server's log.
    if (given := get_priority()) != asked.priority:
        reason = "the machine's rules, or root, have decided so"
        print(f"xsched: this cell has priority {given}, not {asked.priority}: {reason}", file=sys.stderr)


@contextmanager
def _interruptible() -> Iterator[None]:
    """Around a cell that awaits, the kernel only notes an interrupt, and acts on it at the next `await`."""
    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            handler = signal.signal(signal.SIGINT, signal.default_int_handler)
            undo.callback(signal.signal, signal.SIGINT, handler)
        yield


class _Extension:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._cells: dict[tuple[int, int], ExitStack] = {}
        """The blocks of the cells that are running, by `_place`."""

    def rewrite(self, lines: list[str]) -> list[str]:
        """IPython also calls this for cells that it does not run, so it has no effects."""
        found = _FIRST_LINE.fullmatch(lines[0]) if lines else None
        if not found:
            return lines
        line = (found[1] or "").strip()
        first = f"get_ipython().run_cell_magic('xsched', {line!r}, {_REST_FOLLOWS!r})\n"
        rest = "".join(lines[1:])
        if rest.lstrip().startswith("%%"):  # Another cell magic counts only on a first line.
            rest = self._shell.input_transformer_manager.transform_cell(rest)
        return [first, *rest.splitlines(keepends=True)]

    def xsched(self, line: str, cell: str) -> None:
        """Gives this kernel a priority for one cell: `%%xsched -p PRIORITY [--no-wait]`.

        The priority is from -255 to 255, and larger wins. Other kernels keep theirs. The cell ends when the
        device has done the work that was queued; with `--no-wait` it ends at once, and that work goes on at
        the earlier priority.
        """
        if cell != _REST_FOLLOWS:  # As in a notebook that has been exported as a script.
            with ExitStack() as blocks:
                _begin(line, blocks)
                self._shell.ex(self._shell.transform_cell(cell))
        else:
            # Under `%%timeit` we come here many times.
            blocks = self._cells.setdefault(self._place(), ExitStack())
            blocks.close()
            _begin(line, blocks)

    def after_cell(self) -> None:
        thread, depth = self._place()
        for place in [it for it in list(self._cells) if it[0] == thread and it[1] > depth]:
            self._end(self._cells.pop(place))

    def _end(self, blocks: ExitStack) -> None:
        result = self._shell.last_execution_result
        if failure := result.error_before_exec or result.error_in_exec:
            blocks.__exit__(type(failure), failure, None)
            return
        try:
            with _interruptible():
                blocks.close()
        except KeyboardInterrupt as interrupt:
            # IPython would go on to the next cell.
            result.error_in_exec = interrupt
            self._shell.showtraceback(exception_only=True)

    def _place(self) -> tuple[int, int]:
        """The thread, and how many cells it is inside: `%run` and `%%capture` run one within another."""
        frame, depth = inspect.currentframe(), 0
        while frame:
            depth += frame.f_code.co_name == "run_code" and frame.f_locals.get("self") is self._shell
            frame = frame.f_back
        return threading.get_ident(), depth


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext xsched` calls."""
    extension = _Extension(shell)
    shell.register_magic_function(extension.xsched, "cell")
    shell.input_transformers_cleanup.append(extension.rewrite)
    shell.events.register("post_execute", extension.after_cell)
    if not XSched.XIsPreloaded()[1]:
        print(_without_preload(), file=sys.stderr)


def unload_ipython_extension(shell: Any) -> None:
    """What `%unload_ext xsched` and `%reload_ext xsched` call."""
    extension = shell.magics_manager.magics["cell"].pop("xsched").__self__
    shell.input_transformers_cleanup.remove(extension.rewrite)
    shell.events.unregister("post_execute", extension.after_cell)
    while extension._cells:
        extension._cells.popitem()[1].close()
