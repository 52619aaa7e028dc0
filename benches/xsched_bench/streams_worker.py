"""The server and the job of `examples/two_streams.py`, as one worker that is both at once."""

import functools
import gc
import os

import two_streams

from .serving import Message, Request, answer_commands, serve


class Server(two_streams.Server, Request):
    pass


@functools.cache
def build() -> tuple[Server, two_streams.Job]:
    server, job = Server(), two_streams.Job()
    if "LD_PRELOAD" in os.environ:
        two_streams.give_priority(server.stream, 10)
        two_streams.give_priority(job.stream, 0)
    gc.freeze()
    return server, job


def obey(command: Message) -> Message:
    server, job = build()
    reply: Message = {}
    if command["op"] == "serve":
        reply = serve(server, command["pauses"], command["limit"])
        server.check()
    elif command["op"] == "start":
        job.start()
    elif command["op"] == "stop":
        job.stop()
        reply = {"finished": job.finished}
    return reply


if __name__ == "__main__":
    answer_commands(obey)
