//! What the tests know of each vendor.

use std::path::Path;
use std::{env, fs};

use xsched_tests::headers::{Header, Prototype, Row, rows};
use xsched_tests::{Api, hip};

pub struct Vendor {
    pub api: Api,
    pub library: &'static str,
    /// It names the folder of the headers.
    pub variable: &'static str,
    prelude: &'static str,
    pub stream: &'static str,
    hooks: &'static str,
    pub driver: &'static str,
    /// How the names of the functions that give work to a device begin.
    submitters: &'static [&'static str],
}

pub const HIP: Vendor = Vendor {
    api: Api::Hip,
    library: hip::LIBRARY,
    variable: "XSCHED_TEST_HIP_INCLUDE",
    prelude: "#define __HIP_PLATFORM_AMD__\n#include <hip/hip_runtime_api.h>\n\
              #include <hip/amd_detail/amd_hip_runtime_pt_api.h>\n#include <hip/hip_deprecated.h>\n",
    stream: "hipStream_t",
    hooks: include_str!("../../../shim/src/hip/hooks.rs"),
    driver: include_str!("../../../shim/src/hip/driver.rs"),
    submitters: &[
        "hipLaunch",
        "hipExtLaunch",
        "hipDrvLaunch",
        "hipModuleLaunch",
        "hipExtModuleLaunch",
        "hipHccModuleLaunch",
        "hipGraphLaunch",
        "hipStreamAddCallback",
        "hipMemcpy",
        "hipDrvMemcpy",
        "hipMemset",
        "hipMemPrefetch",
        "_Z",
    ],
};

pub const ASCEND: Vendor = Vendor {
    api: Api::Ascend,
    library: "libascendcl.so",
    variable: "XSCHED_TEST_ACL_INCLUDE",
    prelude: "#include <acl/acl.h>\n#include <acl/acl_op_compiler.h>\n#include <acl/ops/acl_cblas.h>\n\
              #include <acl/acl_prof.h>\n#include <acl/acl_rt_memory_soma.h>\n",
    stream: "aclrtStream",
    hooks: include_str!("../../../shim/src/ascend/hooks.rs"),
    driver: include_str!("../../../shim/src/ascend/driver.rs"),
    submitters: &[
        "aclrtLaunch",
        "aclrtReduce",
        "aclrtRandomNum",
        "aclmdlExecute",
        "aclmdlRIExecute",
        "aclopExec",
        "aclopCast",
        "aclopCompileAndExecute",
        "aclblasGem",
        "aclblasHgem",
        "aclblasS8gem",
        "aclrtMemcpy",
        "aclrtMemset",
        "aclrtMemManagedPrefetch",
        "aclrtCmoAsync",
    ],
};

/// The suite `cuda` has its other tests.
pub const CUDA: Vendor = Vendor {
    api: Api::Cuda,
    library: "libcuda.so.1",
    variable: "XSCHED_TEST_CUDA_INCLUDE",
    prelude: "",
    stream: "CUstream",
    hooks: include_str!("../../../shim/src/cuda/hooks.rs"),
    driver: include_str!("../../../shim/src/cuda/driver.rs"),
    submitters: &[],
};

pub const OPERATORS: &str = include_str!("../../../shim/src/ascend/operators.txt");
/// Triton's headers lack this one, so it is the system's.
const HIP_EXTENSIONS: &str = "/usr/include/hip/hip_ext.h";

impl Vendor {
    pub fn header(&self) -> Option<Header> {
        if self.api == Api::Cuda {
            return Header::of_cuda();
        }
        let include = env::var(self.variable).ok()?;
        let mut header = Header::read(self.prelude, &include);
        if self.api == Api::Hip {
            assert!(Path::new(HIP_EXTENSIONS).exists(), "install libamdhip64-dev, for {HIP_EXTENSIONS}");
            header.add_prototypes(&format!("#include {HIP_EXTENSIONS:?}\n{};", per_thread_lookup(&include)));
            // The header now gives that name to the newest form.
            let oldest = header.prototype("hipGetDevicePropertiesR0000").clone();
            header.prototypes.insert("hipGetDeviceProperties".into(), oldest);
        } else {
            header.add_prototypes("#include <acl/super_kernel.h>\n");
        }
        Some(header)
    }

    pub fn hooks(&self) -> Vec<Row> {
        rows(self.hooks, "hooks")
    }

    pub fn hooked(&self) -> Vec<String> {
        self.hooks().into_iter().flat_map(|row| row.names).collect()
    }

    /// Judged by the name alone. ACL's synchronous copies and fills belong to no stream.
    pub fn submits_work(&self, name: &str) -> bool {
        let is_streamless = name.starts_with("aclrtMem") && !name.contains("Async");
        self.submitters.iter().any(|prefix| name.starts_with(prefix)) && !is_streamless
    }
}

/// Only the type of this function is published, in the table for tracers.
fn per_thread_lookup(include: &str) -> String {
    let table = fs::read_to_string(format!("{include}/hip/amd_detail/hip_api_trace.hpp")).expect("a header");
    let rest = table.split_once("(*t_hipGetProcAddress_spt)").expect("the function's type").1;
    format!("hipError_t hipGetProcAddress_spt{}", rest.split(';').next().unwrap_or_default())
}

pub fn waits(name: &str) -> bool {
    let name = name.trim_end_matches("_spt");
    name.contains("Synchronize")
        || ["hipStreamQuery", "hipEventQuery", "aclrtStreamQuery", "aclrtQueryEventStatus"].contains(&name)
}

/// What all `aclnn` operators have. No package has their headers.
pub fn operator() -> Prototype {
    let parameters = ["void *", "uint64_t", "struct Executor *", "aclrtStream"].map(String::from).into();
    Prototype { answer: "int32_t".into(), parameters }
}
