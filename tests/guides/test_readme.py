"""The README's first commands. scripts/test-package tries its ways to install."""

import re

from reader import CHECKOUT, Reader


def test_the_first_commands(reader: Reader) -> None:
    first_screen = reader.page.partition("\n## ")[0]
    server, training = re.findall(r"^(?: {4}|\$ )?(xsched run .*?)(?: +#.*)?$", first_screen, re.M)[:2]
    # They may stand for the reader's own programs.
    for name in ("serve.py", "train.py"):
        (reader.folder / name).symlink_to(CHECKOUT / "examples" / name)

    assert reader.run(server)[0] == 0
    # It would keep the terminal until Ctrl-C.
    assert reader.run(f"{training.removesuffix('&')} &")[0] == 0

    def training_gives_way() -> bool:
        waits = {row["job"]: row["step_wait_job"] for row in reader.rows()}
        return waits.get("train.py") == "serve.py"

    reader.wait_until("training gives way to the server", training_gives_way)
    reader.wait_until(
        "both have printed", lambda: "p99: " in reader.screen and "steps a second" in reader.screen
    )
    assert reader.worked == {"serve.py", "train.py"}
    assert "xsched[" not in reader.screen
