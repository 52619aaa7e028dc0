# shellcheck shell=bash
# What scripts/bench and scripts/demo share. They set `root` to the checkout first.

# shellcheck source=scripts/lib.sh
source "${root:?}/scripts/lib.sh"
export PYTHONPATH=$root/benches${PYTHONPATH:+:$PYTHONPATH}

# needs_build ARGUMENT...: false with prebuilt binaries, or if the arguments only ask for text.
needs_build() {
    local argument
    for argument in "$@"; do
        case $argument in --bin-dir | --bin-dir=* | --list | --help | -h) return 1 ;; esac
    done
    [[ -z ${XSCHED_BIN_DIR:-} ]]
}

# build PACKAGE...: installs what the workloads need, and builds the library and these packages.
build() {
    need_packages gcc libc6-dev python3 ocl-icd-libopencl1 pocl-opencl-icd
    say "building"
    cargo build --release --manifest-path "$root/Cargo.toml" \
        --package xsched-shim "${@/#/--package=}"
}
