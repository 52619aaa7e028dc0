import json
from pathlib import Path

import machine
from reader import Reader


def test_the_guide(reader: Reader) -> None:
    machine.move_in(reader)
    (rules,) = reader.blocks("toml")
    had_rules = Path("/etc/xsched.toml.saved").exists()

    def times() -> dict[str, float]:
        return {row["job"]: row["device_seconds"] for row in reader.rows() if row["commands"]}

    def wait_for(job: str) -> None:
        reader.wait_until(f"{job} works", lambda: job in times())

    def wait_for_fair_parts() -> None:
        wait_for("train.py")
        before = times()

        def is_fair() -> bool:
            gained = {job: seconds - before[job] for job, seconds in times().items()}
            alices = gained["sweep-1"] + gained["sweep-2"]
            return gained["train.py"] > 0.5 and 0.75 < alices / gained["train.py"] < 1.33

        reader.wait_until("Alice's two jobs have had as much as Bob's one", is_fair)

    def check_history() -> None:
        totals = json.loads(machine.run(reader, "xsched history --by user --json"))
        assert {total["user"]: total["jobs"] for total in totals} == {"alice": 2, "bob": 1, "serving": 1}
        # The table is sorted by time.
        reader.chance.append(r"^(alice|bob|serving)$")

    reader.follow(
        works={"serve.py", "sweep-1", "sweep-2", "train.py"},
        before={
            "sudo -u serving": lambda: machine.write(reader, "/etc/xsched.toml", rules),
            # Among equals the rows are in the order of the pids.
            "sudo -u alice xsched run --name sweep-2": lambda: wait_for("sweep-1"),
            "sudo -u bob xsched run": lambda: (wait_for("sweep-2"), wait_for("serve.py")),
            "xsched ps": wait_for_fair_parts,
            "xsched history": check_history,
        },
        statuses={"sudo -u bob xsched resume": 1},
    )
    assert machine.run(reader, "cat /etc/xsched.toml.saved") == rules
    machine.run(reader, "! ls -d /run/xsched/gpu && ! ls /usr/local/bin/xsched")
    assert Path("/etc/xsched.toml.saved").exists() == had_rules, "the real /etc has changed"
