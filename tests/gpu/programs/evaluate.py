"""Runs each line of its input as Python, and prints the value of `answer`, or the error. All is JSON."""

import json
import sys

names = {}
for line in sys.stdin:
    try:
        exec(json.loads(line), names)
        reply = {"answer": names.pop("answer", None)}
    except Exception as error:
        reply = {"error": f"{type(error).__name__}: {error}"}
    print(json.dumps(reply), flush=True)
