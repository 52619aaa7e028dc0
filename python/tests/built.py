"""Where the tests find what has been built."""

import os
from pathlib import Path

HERE = Path(__file__).parent
CHECKOUT = HERE.parent.parent
TARGET = CHECKOUT / os.environ.get("CARGO_TARGET_DIR", "target")
BUILT = Path(os.environ.get("XSCHED_BIN_DIR", TARGET / "release")).resolve()
LIBRARY = BUILT / "libxsched.so"
