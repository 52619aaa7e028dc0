"""Runs each line of its input as Python, and answers with a line of JSON: the value of `answer`, or the error."""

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
