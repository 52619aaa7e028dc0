from reader import Reader

CURL = """exec python -c '
import http.client, sys
server = http.client.HTTPConnection(sys.argv[1])
server.request("GET", "/")
print(server.getresponse().read().decode(), end="")' "$@"
"""


def test_the_guide(reader: Reader) -> None:
    def listens(log: str) -> None:
        """If something else has the port, this fails before any request is sent."""
        reader.wait_until(f"{log} has the port", lambda: "listening" in reader.log(log))

    def check_moves() -> None:
        assert {row["job"] for row in reader.rows() if row["swapped_in_bytes_total"]} == {"chat", "code"}

    # What moves is real memory on the host, so the simulated card is small.
    reader.environment["STANDIN_MEMORY"] = str(2 << 30)
    reader.add_program("curl", CURL)
    reader.follow(
        works={"chat", "code"},
        before={
            "cat chat.log": lambda: listens("chat.log"),
            "cat code.log": lambda: listens("code.log"),
            "kill": check_moves,
        },
    )
