//! A CUDA program for the tests. It uses only the driver API, so one binary runs on the stand-in driver
//! and on a GPU.
//!
//! Each argument, and then each line of stdin, is a request that is answered with one line. A wrong result
//! or a failed call ends the program with status 1.
//!
//! | Request | Answer |
//! | --- | --- |
//! | `start KIND [OPTION=VALUE]...` | `started`, once a new thread is about to submit [such work](options) |
//! | `prepare KIND [OPTION=VALUE]...`, `go` | `prepared`, `started`: the same in two steps, oldest job first |
//! | `go all` | `started`, for all prepared jobs at once |
//! | `raise` | `raised`, once the flag of each job is |
//! | `progress` | how many pieces of work the jobs have submitted, and how many the device has finished |
//! | `finish` | `ok` and a digest of the results, once all jobs have stopped and checked them |
//! | `run KIND [OPTION=VALUE]...` | as `finish`, after the job's `steps` |
//! | `checkpoint`, `restore` | `checkpointed`, `restored`, once the driver has done that to this process |
//! | `hip` | `ok`, once it has filled some memory of the first device through HIP |
//! | `devices` | their number |
//! | `lookup ROUTE NAME VERSION FLAGS` | [what that finds](lookup::describe) |
//! | `call ROUTE NAME [ARGUMENT]...`, `aside ...` | [what that call answers](calls), on this thread or a new one; it may fail |
//! | `race THREADS ROUNDS BYTES KIND...` | [how many blocks of memory they got](race::run) |
//! | `model REQUEST` | that of [a model](model), whose memory has contents to check |
//! | `hazard REQUEST` | that of [work that a move of memory can meet](hazards) |
//! | `bad-calls`, `bad-handles` | the codes that such calls return; never give the second to a real driver |
//! | `fork REQUEST` | the child's pid, after it has answered the request and called `exit` |
//! | `fork-idler` | the pid of a child that does nothing until it is killed |
//! | `exec REQUEST` | the new program's answer |
//! | `say WORD`, `exit STATUS` | the word; none |

mod api;
mod calls;
mod checkpoint;
mod crowd;
mod green;
mod hazards;
mod hip;
mod job;
mod lookup;
mod mistakes;
mod model;
mod options;
mod peers;
mod race;
mod steps;
mod work;

use std::io::{self, BufRead};
use std::os::unix::process::CommandExt;
use std::process::{self, Command};
use std::{env, mem};

use anyhow::{Result, bail, ensure};

use crate::job::Job;

fn main() -> Result<()> {
    let mut jobs = Vec::new();
    let arguments = env::args_os().skip(1).map(|argument| Ok(argument.to_string_lossy().into_owned()));
    for request in arguments.chain(io::stdin().lock().lines()) {
        println!("{}", answer(&request?, &mut jobs)?);
    }
    model::rest();
    finish(jobs);
    Ok(())
}

fn answer(request: &str, jobs: &mut Vec<Job>) -> Result<String> {
    let (verb, rest) = request.split_once(' ').unwrap_or((request, ""));
    Ok(match verb {
        "start" => {
            jobs.push(Job::start(rest.parse()?)?);
            "started".into()
        }
        "prepare" => {
            jobs.push(Job::prepare(rest.parse()?)?);
            "prepared".into()
        }
        "go" if rest == "all" => {
            jobs.iter_mut().for_each(|job| _ = job.go());
            "started".into()
        }
        "go" => {
            ensure!(jobs.iter_mut().any(Job::go), "no job is prepared");
            "started".into()
        }
        "raise" => {
            jobs.iter().for_each(Job::raise);
            "raised".into()
        }
        "progress" => {
            let (submitted, finished): (Vec<u32>, Vec<u32>) = jobs.iter().map(Job::progress).unzip();
            format!("{} {}", submitted.iter().sum::<u32>(), finished.iter().sum::<u32>())
        }
        "finish" => finish(mem::take(jobs)),
        "run" => format!("ok {:08x}", Job::start(rest.parse()?)?.join()),
        "checkpoint" => checkpoint::take(["Lock", "Checkpoint"]).map(|()| "checkpointed")?.into(),
        "restore" => checkpoint::take(["Restore", "Unlock"]).map(|()| "restored")?.into(),
        "hip" => hip::fill().map(|()| "ok")?.into(),
        "devices" => work::device_count()?.to_string(),
        "lookup" => lookup::describe(rest)?,
        "call" => calls::make(rest)?,
        "aside" => calls::make_aside(rest)?,
        "race" => race::run(rest)?.to_string(),
        "churn" => race::begin_churn(rest.parse()?).map(|()| "ok")?.into(),
        "enough" => race::end_churn()?.to_string(),
        "model" => model::answer(rest)?,
        "hazard" => hazards::answer(rest)?,
        "bad-calls" => mistakes::bad_calls()?,
        "bad-handles" => mistakes::bad_handles()?,
        "fork" => fork(rest)?.to_string(),
        "fork-idler" => fork_idler()?.to_string(),
        "exec" => bail!(Command::new(env::current_exe()?).arg(rest).exec()),
        "say" => rest.into(),
        "exit" => process::exit(rest.parse()?),
        _ => bail!("unknown request {request:?}"),
    })
}

fn finish(jobs: Vec<Job>) -> String {
    jobs.iter().for_each(Job::stop);
    format!("ok {:08x}", jobs.into_iter().map(Job::join).fold(0, u32::wrapping_add))
}

fn fork_idler() -> Result<i32> {
    // SAFETY: the child only waits for signals.
    unsafe {
        match libc::fork() {
            -1 => bail!("cannot fork"),
            0 => loop {
                libc::pause();
            },
            child => Ok(child),
        }
    }
}

fn fork(request: &str) -> Result<i32> {
    let mut status = 0;
    // SAFETY: the child takes no lock that this program's other threads hold, apart from the allocator's.
    let child = unsafe { libc::fork() };
    if child == 0 {
        println!("{}", answer(request, &mut Vec::new())?);
        process::exit(0);
    }
    // SAFETY: `status` is valid to write.
    ensure!(child > 0 && unsafe { libc::waitpid(child, &mut status, 0) } == child, "cannot fork and wait");
    ensure!(status == 0, "the child ended with status {status:#x}");
    Ok(child)
}
