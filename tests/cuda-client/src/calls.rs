//! Any call of CUDA or NVML whose arguments are integers and addresses, spelled out by the test.
//!
//! An argument is a number, or `[WORD,...]` for the address of those 64-bit words. The answer is the status, and
//! then all such words as the call left them.

use std::ffi::c_void;
use std::{mem, thread};

use anyhow::{Context, Result, bail};

use crate::api::{call_by_name, export, invoke};
use crate::lookup;
use crate::options::{Form, Route};

/// `CUipcMemHandle`, the one argument that is neither.
#[repr(C)]
struct Exported([usize; 8]);

/// For `ROUTE NAME [ARGUMENT]...`. NVML has no route but `dlsym`.
pub fn make(request: &str) -> Result<String> {
    let [route, name, ref arguments @ ..] = request.split(' ').collect::<Vec<_>>()[..] else {
        bail!("expected a route and a name")
    };
    let function = match route.parse()? {
        _ if name.starts_with("nvml") => export(c"libnvidia-ml.so.1", name)?,
        route @ Route::Dlsym => lookup::function(route, Form::Legacy, name, "")?,
        route if name.ends_with("_ptsz") => lookup::function(route, Form::PerThread, name, "")?,
        route => lookup::function(route, Form::Legacy, name, "")?,
    };
    let mut lists: Vec<Vec<usize>> = Vec::new();
    let mut value = |argument: &&str| match argument.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
        Some(list) => {
            let mut words = list.split(',').map(str::parse).collect::<Result<Vec<_>, _>>()?;
            let at = words.as_mut_ptr() as usize;
            lists.push(words);
            Ok(at)
        }
        None => argument.parse(),
    };
    let values = arguments.iter().map(&mut value).collect::<Result<Vec<usize>, _>>()?;
    let status = if name == "cuIpcOpenMemHandle_v2" {
        type Open = unsafe extern "C" fn(usize, Exported, usize) -> i32;
        let exported =
            Exported(lists.pop().and_then(|words| words.try_into().ok()).context("expected 8 words")?);
        // SAFETY: this is the function's signature.
        unsafe { mem::transmute::<*mut c_void, Open>(function)(values[0], exported, values[2]) }
    } else {
        invoke(function, &values)
    };
    Ok(lists.iter().flatten().fold(status.to_string(), |answer, word| format!("{answer} {word}")))
}

/// Makes the call on a new thread, in this one's context.
pub fn make_aside(request: &str) -> Result<String> {
    let enter = current_context()?;
    thread::scope(|scope| scope.spawn(|| enter().and_then(|()| make(request))).join().expect("no panic"))
}

/// Returns what makes this thread's context another's too.
pub fn current_context() -> Result<impl Fn() -> Result<()> + Sync> {
    let mut context = 0_usize;
    call_by_name("cuCtxGetCurrent", &[&raw mut context as usize])?;
    Ok(move || call_by_name("cuCtxSetCurrent", &[context]))
}
