//! HIP and Ascend against their vendors' own files: the headers, programs that are compiled with those and run
//! on the stand-ins, and AMD's real runtime, which loads without a device.
//!
//! | Variable | Meaning; `scripts/fetch-vendors` provides all |
//! | --- | --- |
//! | `XSCHED_TEST_HIP_INCLUDE`, `XSCHED_TEST_ACL_INCLUDE` | the folders of `hip/` and of `acl/` |
//! | `XSCHED_TEST_ROCM` | a prefix with the runtime of ROCm 6. That of the system is tested too |

/// The vendor's header, or else the end of the test.
macro_rules! header {
    ($vendor:expr) => {
        match $vendor.header() {
            Some(header) => header,
            None => xsched_tests::skip!("{} is not set", $vendor.variable),
        }
    };
}

/// Makes a test for each vendor out of functions that take one.
macro_rules! for_both {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn hip() {
                super::$test(&crate::vendor::HIP);
            }

            #[test]
            fn ascend() {
                super::$test(&crate::vendor::ASCEND);
            }
        }
    )*};
}

mod every_hook;
mod identity;
mod memory;
mod programs;
mod real_hip;
mod signatures;
mod vendor;
mod versions;
