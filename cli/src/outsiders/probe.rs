//! Starts the process that asks NVML, and reads its answers.
//!
//! A thread would not do. With a wedged GPU, a call into NVML can stay in the kernel for ever, and then its whole
//! process cannot end.

use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use super::nvml::{Answer, LIBRARY, PROBE};

pub struct Probe {
    child: Child,
    answers: Receiver<Answer>,
    /// When it started, or last answered.
    heard_at: Instant,
}

/// What has come of waiting.
pub enum Heard {
    Answer(Answer),
    /// There has been no answer for this long.
    Nothing(Duration),
    Ended,
}

impl Probe {
    /// `None` if this machine has no NVML.
    pub fn start() -> Option<io::Result<Self>> {
        // SAFETY: this is how programs load NVML. It enters the driver only when it is initialized, which it is not here.
        let library = unsafe { libloading::Library::new(LIBRARY) }.ok()?;
        // Vendors' libraries are not all fit to be unloaded.
        std::mem::forget(library);
        Some(Self::spawn())
    }

    fn spawn() -> io::Result<Self> {
        // It has none of our descriptors, so nobody who reads our output waits for it. In a group of its own it gets
        // no signal from the terminal.
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(PROBE).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0);
        // Inside a job with a limit, the library would show it a smaller card.
        command.env("XSCHED_DISABLE", "1");
        let mut child = command.spawn()?;
        let (stdout, (sender, answers)) = (child.stdout.take(), mpsc::channel());
        let probe = Self { child, answers, heard_at: Instant::now() };
        let lines = BufReader::new(stdout.ok_or(io::ErrorKind::BrokenPipe)?).split(b'\n');
        // The library may print lines of its own.
        let mut read = lines.map_while(Result::ok).filter_map(|line| serde_json::from_slice(&line).ok());
        thread::Builder::new().spawn(move || read.try_for_each(|answer| sender.send(answer)))?;
        Ok(probe)
    }

    /// The newest answer that has not been returned yet. It waits until the probe has been silent for `patience`.
    pub fn listen(&mut self, patience: Duration) -> Heard {
        match self.answers.recv_timeout(patience.saturating_sub(self.heard_at.elapsed())) {
            Ok(first) => {
                self.heard_at = Instant::now();
                Heard::Answer(self.answers.try_iter().last().unwrap_or(first))
            }
            Err(RecvTimeoutError::Timeout) => Heard::Nothing(self.heard_at.elapsed()),
            Err(RecvTimeoutError::Disconnected) => Heard::Ended,
        }
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        // It is not waited for, since it may be stuck. If it cannot be killed, it has ended.
        let _ = self.child.kill();
    }
}
