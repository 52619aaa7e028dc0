import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest
from reader import CHECKOUT, GUIDES, Reader


@pytest.fixture
def reader(request: pytest.FixtureRequest) -> Iterator[Reader]:
    """The reader of the page that the test's file is named after."""
    name = request.path.stem.removeprefix("test_")
    page = CHECKOUT / "README.md" if name == "readme" else GUIDES / f"{name}.md"
    # Other users cannot enter pytest's own folders, and their paths are too long for a socket.
    with (
        tempfile.TemporaryDirectory(prefix="xsched-guide-") as scratch,
        contextlib.closing(Reader(page, Path(scratch))) as reader,
    ):
        yield reader
