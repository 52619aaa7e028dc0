import json
import shlex

import machine
import pytest
from reader import HERE, TARGET, Reader

SLURM = TARGET / "slurm"
SAVER = """
import signal, torch
told = []
signal.signal(signal.SIGTERM, lambda *_: told.append(True))
weights = torch.randn(4096, 4096)
while not told:
    (weights @ weights).item()
for _ in range(20):
    (weights @ weights).item()
print("saved")
"""


def test_the_guide(reader: Reader) -> None:
    machine.move_in(reader)
    if not (SLURM / "usr/sbin/munged").exists():
        pytest.skip("needs Slurm, which scripts/test --all unpacks")
    # Which task gives way in the hardware, whether the server ever waited, and where a line is cut.
    reader.chance += [r"^(held|yielding)$", r"(job_2 \(bob\) .*|-)$", r"(?<=\(alice\) ).*"]

    def write_files() -> None:
        (slurm, gres), (batch, interactive), (prolog,) = map(reader.blocks, ("ini", "toml", "sh"))
        machine.run(reader, "rm -rf /etc/slurm; mkdir /etc/slurm")
        machine.write(reader, "/etc/slurm/slurm.conf", slurm)
        machine.write(reader, "/etc/slurm/gres.conf", f"Name=gpu File=/dev/null\n{gres}")
        machine.write(reader, "/etc/slurm/xsched-prolog", prolog)
        machine.write(reader, "/etc/xsched.toml", batch)
        machine.write(reader, "/etc/xsched-interactive.toml", interactive)

    def start_slurm() -> None:
        machine.run(reader, shlex.join([str(HERE / "slurm.sh"), str(SLURM)]))
        reader.wait_until("the node is idle", lambda: reader.run("sinfo -ho %t") == (0, "idle\n"))

    def wait_for_work(processes: int) -> None:
        reader.wait_until("all work", lambda: sum(row["commands"] > 0 for row in reader.rows()) == processes)

    def wait_for_a_hold() -> None:
        wait_for_work(3)
        reader.wait_until("Bob is held", lambda: any(row["held_seconds"] > 0.5 for row in reader.rows()))

    reader.follow(
        works={"job_1", "job_2"},
        before={
            "sudo chmod": write_files,
            "sudo -u alice sbatch": start_slurm,
            "xsched ps": wait_for_a_hold,
        },
    )

    # The page's word on the grace. Without one, a paused job could not save its work.
    (reader.folder / "save.py").write_text(SAVER)
    (reader.folder / "save.py").chmod(0o644)
    # The prolog's name replaces the one that is submitted.
    submit = "sudo -u bob XSCHED_NAME=mine sbatch --gres=shard:1 -o save.log --wrap 'srun python save.py'"
    machine.run(reader, submit)
    wait_for_work(1)
    machine.run(reader, "sudo xsched pause job_3 && sudo -u bob scancel 3")
    reader.wait_until("it has saved", lambda: "saved" in (reader.folder / "save.log").read_text())

    def outcomes() -> dict[str, str]:
        return {
            job["job"]: job["outcome"] for job in json.loads(machine.run(reader, "xsched history --json"))
        }

    reader.wait_until("the history has it", lambda: "job_3" in outcomes())
    assert outcomes()["job_3"] == "exited"
