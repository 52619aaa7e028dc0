//! Calls that fail on purpose, without any effect, on the library's own threads: those whose names begin with `xsched-`.
//!
//! | Variable | Meaning |
//! | --- | --- |
//! | `STANDIN_CUDA_FAIL` | how the names of such calls begin, with commas between: `cuMemMap,cuMemcpy,cuEvent` |
//! | `STANDIN_CUDA_FAIL_PERCENT` | how many of them fail, if not all |
//! | `STANDIN_CUDA_FAIL_SEED` | chooses which |
//!
//! Each failure adds a line with the call's name to the file `failures` in `STANDIN_DIR`. While that folder has a
//! file `no-failures`, nothing fails.

use std::env;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};

use standin_device::status::{Error, Result};

use crate::settings::number;

struct Failures {
    calls: Vec<String>,
    percent: usize,
    chance: Mutex<fastrand::Rng>,
    folder: Option<PathBuf>,
}

static FAILURES: LazyLock<Option<Failures>> = LazyLock::new(|| {
    let calls = env::var("STANDIN_CUDA_FAIL").ok().filter(|calls| !calls.is_empty())?;
    Some(Failures {
        calls: calls.split(',').map(Into::into).collect(),
        percent: number("STANDIN_CUDA_FAIL_PERCENT").unwrap_or(100),
        chance: Mutex::new(fastrand::Rng::with_seed(number("STANDIN_CUDA_FAIL_SEED").unwrap_or(0) as u64)),
        folder: env::var_os("STANDIN_DIR").map(Into::into),
    })
});

fn is_on_librarys_thread() -> bool {
    let mut name = [0_u8; 16];
    // SAFETY: a thread's name has at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    name.starts_with(b"xsched-")
}

/// The error with which `call` is to fail this time.
pub fn inject(call: &str) -> Result {
    let Some(Failures { calls, percent, chance, folder }) = &*FAILURES else { return Ok(()) };
    let is_chosen = calls.iter().any(|start| call.starts_with(start))
        && is_on_librarys_thread()
        && chance.lock().unwrap().usize(..100) < *percent;
    if !is_chosen || folder.as_ref().is_some_and(|folder| File::open(folder.join("no-failures")).is_ok()) {
        return Ok(());
    }
    if let Some(folder) = folder {
        let log = File::options().append(true).create(true).open(folder.join("failures"));
        _ = log.and_then(|mut log| log.write_all(format!("{call}\n").as_bytes()));
    }
    Err(if matches!(call, "cuMemCreate" | "cuMemHostRegister_v2") {
        Error::OutOfMemory
    } else {
        Error::Unknown
    })
}
