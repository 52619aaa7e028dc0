#!/usr/bin/env bash
# podman.sh PREFIX DEPLOY: follows the manual on a machine of its own, so start it in new mount and PID
# namespaces. It builds the chart's image, sets the node up from it, and prints "ready". Then it runs each
# line of stdin as the words after `podman run`, and ends each answer with the exit status.
set -euo pipefail
prefix=$1 deploy=$2
for folder in /run /var/lib /dev/shm; do mount -t tmpfs -o mode=755 none "$folder"; done
mkdir -p /run/cdi /run/work/{base/bin,checkout/target/dist}
cd /run/work
podman=(podman --storage-driver vfs --cgroup-manager cgroupfs --events-backend none --runtime runc)

# A base image with no more than the Containerfile asks for.
tools=(/usr/bin/{sh,env,install,sync,mv,printenv,mkdir,mktemp,cat,chmod,rm,tar,gzip})
cp --dereference "${tools[@]}" base/bin
ldd "${tools[@]}" "$prefix/bin/xsched" | grep --only-matching '/lib[^ :]*' | sort --unique |
    xargs cp --dereference --parents --target-directory base
tar -C base -c . | "${podman[@]}" import --quiet --change 'ENV PATH=/usr/local/bin:/bin' - base >&2

cp -r "$deploy" checkout/deploy
cp -r "$prefix" xsched-0-linux
strip xsched-0-linux/{bin/xsched,lib/libxsched.so}
rm xsched-0-linux/bin/{opencl-client,set-up-node}
tar -c xsched-0-linux | gzip -1 >checkout/target/dist/xsched.tar.gz
(cd checkout && "${podman[@]}" build --quiet --isolation chroot --pull=never -f deploy/Containerfile -t xsched \
    --build-arg BASE=localhost/base --build-arg TARBALL=target/dist/xsched.tar.gz . >&2)

# The containers stay within the control group of the test.
run=("${podman[@]}" run --rm --pull never --network none --cgroups no-conmon --cgroup-parent . --ulimit host)
mkdir /var/lib/xsched
"${run[@]}" -v /var/lib/xsched:/var/lib/xsched --entrypoint set-up-node localhost/xsched
/var/lib/xsched/bin/xsched domain create --group 54000 --containers /run/xsched/gpu/domain >&2
cp "$deploy/cdi.yaml" /run/cdi/xsched.yaml
echo ready
while read -ra words; do
    status=0
    "${run[@]}" "${words[@]}" </dev/null || status=$?
    echo "status $status"
done
