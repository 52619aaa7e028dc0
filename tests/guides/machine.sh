#!/usr/bin/env bash
# machine.sh SCRATCH BUILT COMMAND...: runs COMMAND on a machine that has several users, sudo, and a stand-in GPU.
# It must be the first process in new namespaces: see machine.py.
set -euo pipefail
here=$(dirname "$0")
built=$2
# shellcheck source=tests/tests/sharing/machine.sh
source "$here/../tests/sharing/machine.sh"
shift 2
mount -t tmpfs -o mode=755 none /var/log

hostname gpu1
install -m 644 /dev/stdin /etc/hosts <<<'127.0.0.1 localhost gpu1'
ip link set lo up
# Slurm asks for the addresses of configured families only, and for that the C library does not count 127.0.0.1.
ip address add 127.0.0.2/8 dev lo

# Other users may be unable to enter the checkout, or the folder of the Python that runs the test.
standins=/run/standins
install -D "$built/libstandin_cuda.so" $standins/libcuda.so.1
install "$built/libstandin_nvml.so" $standins/libnvidia-ml.so.1
install "$built/libstandin_ioctl.so" "$here/standins/torch.py" $standins
install -d -m 777 $standins/devices
install -m 666 /dev/null $standins/devices/gpus
install /dev/stdin /usr/local/bin/python <<EOF
#!/bin/bash
LD_PRELOAD="\$LD_PRELOAD $standins/libstandin_ioctl.so" exec -a python /usr/bin/python3 "\$@"
EOF

variables=("LD_LIBRARY_PATH=$standins" "PYTHONPATH=$standins" "STANDIN_DIR=$standins/devices")
printf '%s\n' "${variables[@]}" >$standins/variables
install -m 440 /dev/stdin /etc/sudoers <<EOF
Defaults env_file=$standins/variables, secure_path=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
Defaults !pam_acct_mgmt, !pam_session, !syslog, !use_pty
root ALL=(ALL:ALL) ALL
EOF
exec env "${variables[@]}" "$@"
