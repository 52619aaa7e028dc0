#!/usr/bin/env bash
# slurm.sh FOLDER: starts the Slurm and munge that are unpacked in FOLDER, on the machine of machine.sh.
set -euo pipefail
[[ $(hostname) == gpu1 && -d /run/standins ]] || { echo "this is not the test's machine" >&2 && exit 1; }

# A daemon goes by the name that it is called, and Debian's files have a suffix.
for program in "$1"/usr/{bin,sbin}/*; do
    install "$program" "/usr/local/bin/$(basename "$program" -wlm)"
done
rm -rf /etc/munge
mkdir -p /etc/munge /run/munge /var/lib/munge /var/log/munge /var/lib/slurm/{state,spool}
mungekey
munged

# The node has fewer CPUs than the guide's, and its jobs are to start at once.
cat >>/etc/slurm/slurm.conf <<EOF
ClusterName=guide
SlurmctldHost=gpu1
SlurmUser=root
StateSaveLocation=/var/lib/slurm/state
SlurmdSpoolDir=/var/lib/slurm/spool
SlurmctldLogFile=/var/log/slurmctld.log
SlurmdLogFile=/var/log/slurmd.log
ProctrackType=proctrack/linuxproc
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
EOF
slurmctld
slurmd -d /usr/local/bin/slurmstepd
