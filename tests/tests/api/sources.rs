//! The C files, carried as text so that a prebuilt test needs no checkout.

use std::fs;
use std::path::Path;

macro_rules! files {
    ($folder:literal: $($name:literal)*) => {
        &[$(($name, include_str!(concat!($folder, $name)))),*]
    };
}

pub type Files = &'static [(&'static str, &'static str)];

pub const HEADERS: Files = files!("../../../shim/include/":
    "xsched/xsched.h" "xsched/types.h" "xsched/xqueue.h" "xsched/hint.h" "xsched/job.h"
    "xsched/cuda/hal.h" "xsched/hip/hal.h"
    "xsched/ascend/hal.h" "xsched/levelzero/hal.h" "xsched/opencl/hal.h" "xsched/opencl/cmdq.h");
pub const SCENARIOS: Files = files!("c/":
    "check.h" "device.h" "work.h" "main.c" "cuda.c" "opencl.c" "custom.c" "cuda_only.c" "opencl_only.c"
    "custom_only.c" "plain.c" "commands.c" "handles.c" "hints.c" "job.c" "queues.c" "suspension.c");
pub const KERNELS: Files = files!("../../cuda-client/src/": "kernels.ptx");

pub fn write(folder: &Path, files: Files) {
    for (name, text) in files {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().expect("it is in `folder`")).expect("the folder is writable");
        fs::write(path, text).expect("the folder is writable");
    }
}
