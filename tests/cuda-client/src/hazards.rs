//! What a move of memory must not collide with: kernels and host functions that last, and calls on other threads.
//!
//! | Request, after `hazard` | Answer |
//! | --- | --- |
//! | `launch KERNEL STREAM THREADS [ARGUMENT]...` | the status of that launch in the current context |
//! | `flag` | the address of a flag on the host, which kernels can read once it is registered |
//! | `raise`, `lower` | `ok`, once the flag is. They do not call the driver |
//! | `callback STREAM` | the status of adding a host function that lasts until the flag is raised |
//! | `callbacks` | how many of them have begun |
//! | `detach CALL` | `ok`, once a new thread is about to make [that call](crate::calls) |
//! | `collect` | that call's answer |
//! | `crowd THREADS`, `rounds`, `disperse` | `ok`; how far the slowest of [the crowd](crate::crowd) is; `ok` |
//! | `verify-at-exit` | `ok`. An exit handler will step and verify [the model](crate::model), and say `right` |

use std::ffi::CString;
use std::ptr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use crate::api::{Address, Api, Failure, Handle, output};
use crate::work::argument;
use crate::{calls, crowd, model};

static FLAG: AtomicU32 = AtomicU32::new(0);
static CALLBACKS: AtomicU32 = AtomicU32::new(0);
static DETACHED: Mutex<Option<JoinHandle<Result<String>>>> = Mutex::new(None);

pub fn answer(request: &str) -> Result<String> {
    let api = || Api::load(Default::default(), Default::default());
    match request.split(' ').collect::<Vec<_>>()[..] {
        ["launch", kernel, stream, threads, ref arguments @ ..] => {
            let arguments = arguments.iter().map(|it| it.parse()).collect::<Result<Vec<_>, _>>()?;
            return Ok(status(launch(&api()?, kernel, stream.parse()?, threads.parse()?, &arguments)));
        }
        ["callback", stream] => return Ok(status(api()?.cuLaunchHostFunc(stream.parse()?, await_flag, 0))),
        ["flag"] => return Ok((FLAG.as_ptr() as Address).to_string()),
        ["callbacks"] => return Ok(CALLBACKS.load(SeqCst).to_string()),
        ["rounds"] => return Ok(crowd::rounds().to_string()),
        ["collect"] => {
            let detached = DETACHED.lock().expect("no panic").take().context("no call is detached")?;
            return detached.join().expect("no panic");
        }
        ["raise"] => FLAG.store(1, SeqCst),
        ["lower"] => FLAG.store(0, SeqCst),
        ["detach", ref call @ ..] => detach(call.join(" "))?,
        ["crowd", threads] => crowd::gather(threads.parse()?),
        ["disperse"] => crowd::disperse(),
        // SAFETY: the handler is a function of this program's.
        ["verify-at-exit"] => _ = unsafe { libc::atexit(verify) },
        _ => bail!("unknown request {request:?}"),
    }
    Ok("ok".into())
}

fn status(result: Result<(), Failure>) -> String {
    result.map_or_else(|failure| failure.status, |()| 0).to_string()
}

/// An argument of 32 bits is the lower half of its word.
fn launch(api: &Api, kernel: &str, stream: Handle, threads: u32, arguments: &[usize]) -> Result<(), Failure> {
    let [ptx, kernel] = [include_str!("kernels.ptx"), kernel].map(|text| CString::new(text).expect("no NUL"));
    let module = output(|module| api.cuModuleLoadData(module, ptx.as_ptr()))?;
    let function = output(|function| api.cuModuleGetFunction(function, module, kernel.as_ptr()))?;
    let params: Vec<_> = arguments.iter().map(argument).collect();
    api.cuLaunchKernel(function, 1, 1, 1, threads, 1, 1, 0, stream, params.as_ptr(), ptr::null())
}

extern "C" fn await_flag(_data: Address) {
    CALLBACKS.fetch_add(1, SeqCst);
    while FLAG.load(SeqCst) == 0 {
        thread::sleep(Duration::from_millis(1));
    }
}

fn detach(call: String) -> Result<()> {
    let (enter, (is_ready, ready)) = (calls::current_context()?, mpsc::channel());
    let thread = thread::spawn(move || {
        enter()?;
        is_ready.send(())?;
        calls::make(&call)
    });
    *DETACHED.lock().expect("no panic") = Some(thread);
    Ok(ready.recv()?)
}

extern "C" fn verify() {
    let verdict = model::answer("step").and_then(|_| model::answer("verify"));
    println!("{}", verdict.unwrap_or_else(|why| why.to_string()));
}
