//! Processes that the doctor starts. Every wait for one is bounded, and none outlives its handle.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::process::{self, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;

use super::protocol::{Fault, Request};
use crate::text;

/// The name of the hidden subcommand.
pub const PROBE: &str = "doctor-probe";
/// How long a process gets to end, by itself and then once it is killed.
const TIME_TO_END: Duration = Duration::from_secs(2);

struct Child {
    process: process::Child,
    /// Its stdout and stderr.
    output: File,
}

impl Child {
    fn start(command: &mut Command, stdin: Stdio) -> io::Result<Self> {
        // A container may have no other folder to write to.
        let output = tempfile::tempfile().or_else(|_| tempfile::tempfile_in("/dev/shm"))?;
        let process = command.stdin(stdin).stdout(output.try_clone()?).stderr(output.try_clone()?).spawn()?;
        Ok(Self { process, output })
    }

    fn wait(&mut self, patience: Duration) -> Option<ExitStatus> {
        let began = Instant::now();
        loop {
            match self.process.try_wait() {
                Ok(None) if began.elapsed() < patience => thread::sleep(Duration::from_millis(2)),
                ended => return ended.ok().flatten(),
            }
        }
    }

    /// The lines that it has written so far, made safe.
    fn lines(&self) -> Vec<String> {
        let mut bytes = vec![0; 1 << 20];
        let length = self.output.read_at(&mut bytes, 0).unwrap_or(0);
        let lines = bytes[..length].split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
        lines.filter(|line| !line.is_empty()).map(text::safe).collect()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // One that is stuck in the kernel's driver survives even this, and is left behind.
        if self.process.kill().is_ok() {
            self.wait(TIME_TO_END);
        }
    }
}

/// The lines that `command` prints; `None` if there is no such program.
pub fn lines_of(command: &mut Command, timeout: Duration) -> Result<Option<Vec<String>>> {
    let mut child = match Child::start(command, Stdio::null()) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        started => started?,
    };
    let status = child.wait(timeout).with_context(|| format!("no answer in {timeout:?}"))?;
    let lines = child.lines();
    ensure!(status.success(), "{}", lines.first().cloned().unwrap_or_else(|| status.to_string()));
    Ok(Some(lines))
}

/// Each question has a probe of its own, so that one broken driver hides no other.
pub fn ask_anew<T: DeserializeOwned>(timeout: Duration, request: Request) -> Result<T> {
    Probe::unscheduled(timeout)?.ask(&request)
}

/// A running `xsched doctor-probe`.
pub struct Probe {
    socket: BufReader<UnixStream>,
    child: Child,
    timeout: Duration,
    is_hung: bool,
}

impl Probe {
    /// The probe gets none of the user's settings, only those that `configure` gives it.
    pub fn start(timeout: Duration, configure: impl FnOnce(&mut Command) -> &mut Command) -> Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(timeout))?;
        let mut command = Command::new(env::current_exe()?);
        for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"XSCHED_")) {
            command.env_remove(name);
        }
        command.env("XSCHED_HISTORY", "off");
        // The machine's rules could lower a probe's priority, or cap it.
        command.env("XSCHED_CONFIG", "/dev/null");
        let child = Child::start(configure(command.arg(PROBE)), OwnedFd::from(theirs).into());
        let child = child.context("cannot start a probe")?;
        Ok(Self { socket: BufReader::new(ours), child, timeout, is_hung: false })
    }

    /// One that the library leaves alone, even if the doctor itself has it.
    pub fn unscheduled(timeout: Duration) -> Result<Self> {
        Self::start(timeout, |command| command.env("XSCHED_DISABLE", "1"))
    }

    pub fn pid(&self) -> u32 {
        self.child.process.id()
    }

    /// If the probe has died, [`Self::answer`] says so.
    pub fn send(&mut self, request: &Request) {
        let line = serde_json::to_string(request).unwrap_or_default() + "\n";
        // SAFETY: the pointer and the length describe `line`. Without the flag, a dead probe would end us.
        unsafe {
            libc::send(
                self.socket.get_ref().as_raw_fd(),
                line.as_ptr().cast(),
                line.len(),
                libc::MSG_NOSIGNAL,
            )
        };
    }

    pub fn answer<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.reply()?
    }

    /// The outer error is the probe's, and the inner the driver's.
    pub fn reply<T: DeserializeOwned>(&mut self) -> Result<Result<T>> {
        let mut line = String::new();
        match self.socket.by_ref().read_line(&mut line) {
            Ok(1..) => {
                let answer = serde_json::from_str::<Result<T, Fault>>(&line)?;
                Ok(answer.map_err(|fault| Fault { text: text::safe(&fault.text), ..fault }.into()))
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                self.is_hung = true;
                bail!(Fault::new(format!("the probe hung: no answer in {:?}", self.timeout), ""))
            }
            _ => {
                let status =
                    self.child.wait(TIME_TO_END).map_or("still running".into(), |status| status.to_string());
                let last = self
                    .child
                    .lines()
                    .pop()
                    .map(|line| format!(", after it said: {}", text::fit(&line, 300)));
                bail!(Fault::new(format!("the probe crashed ({status})"), &last.unwrap_or_default()))
            }
        }
    }

    pub fn ask<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        self.send(request);
        self.answer()
    }

    /// Tells it to end, and says whether that is worth waiting for.
    pub fn dismiss(&self) -> bool {
        !self.is_hung && self.socket.get_ref().shutdown(std::net::Shutdown::Both).is_ok()
    }

    /// What the library has logged in it.
    pub fn messages(&self) -> Vec<String> {
        let prefix = format!("xsched[{}]: ", self.pid());
        self.child.lines().iter().filter_map(|line| line.strip_prefix(&prefix)).map(Into::into).collect()
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        if self.dismiss() {
            self.child.wait(TIME_TO_END);
        }
    }
}
