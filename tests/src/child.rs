//! A running program, driven through lines on its stdin and stdout.

use std::io::{BufRead, BufReader, Read, Write};
use std::mem;
use std::os::unix::process::CommandExt;
use std::process::{self, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use crate::Outcome;
use crate::wait::{poll, wait_until};

/// A process in a group of its own. Dropping it kills the group.
pub struct Child {
    process: process::Child,
    reaped: bool,
    command: String,
    stdout: Receiver<String>,
    stderr: Receiver<String>,
    /// What has been taken from `stderr` so far.
    told: String,
    timeout: Duration,
}

impl Child {
    pub(crate) fn spawn(mut launch: Command, command: String, timeout: Duration) -> Self {
        launch.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        // SAFETY: `signal` may be called between fork and exec.
        unsafe {
            // Under `nohup`, or in a script's background, these come to us ignored.
            launch.pre_exec(|| {
                for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
                    libc::signal(signal, libc::SIG_DFL);
                }
                Ok(())
            })
        };
        let mut process = launch.spawn().unwrap_or_else(|why| panic!("cannot start `{command}`: {why}"));
        let stdout = lines_of(process.stdout.take().expect("stdout is piped"));
        let stderr = lines_of(process.stderr.take().expect("stderr is piped"));
        Self { process, reaped: false, command, stdout, stderr, told: String::new(), timeout }
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// Writes one line to stdin.
    #[track_caller]
    pub fn send(&mut self, line: &str) {
        let stdin = self.process.stdin.as_mut().expect("stdin is open");
        if let Err(why) = stdin.write_all(format!("{line}\n").as_bytes()) {
            self.fail(&format!("cannot send {line:?}: {why}"));
        }
    }

    /// The next line of stdout, if one comes within `limit`. The end of the output is a failure.
    #[track_caller]
    pub fn line_within(&mut self, limit: Duration) -> Option<String> {
        match self.stdout.recv_timeout(limit) {
            Ok(line) => Some(line.trim_end_matches('\n').to_owned()),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => self.fail("the output ended early"),
        }
    }

    /// The next line of stdout.
    #[track_caller]
    pub fn line(&mut self) -> String {
        let Some(line) = self.line_within(self.timeout) else { self.fail("timed out waiting for a line") };
        line
    }

    /// The next line of stdout must be `wanted`.
    #[track_caller]
    pub fn expect(&mut self, wanted: &str) {
        let line = self.line();
        if line != wanted {
            self.fail(&format!("expected the line {wanted:?}, got {line:?}"));
        }
    }

    /// Sends `request` and returns the line that answers it.
    #[track_caller]
    pub fn ask(&mut self, request: &str) -> String {
        self.send(request);
        self.line()
    }

    /// Sends `signal`, such as `libc::SIGSTOP`, to the process alone.
    #[track_caller]
    pub fn signal(&self, signal: i32) {
        // SAFETY: `kill` touches no memory, and the pid is ours until we reap it.
        assert_eq!(unsafe { libc::kill(self.pid().cast_signed(), signal) }, 0, "cannot send signal {signal}");
    }

    /// Whether the process has ended. It stays a zombie, so that its pid cannot be reused.
    pub fn has_exited(&self) -> bool {
        self.has_reached(libc::WEXITED)
    }

    /// Waits until `words` are on its stderr. They are still in its outcome.
    #[track_caller]
    pub fn wait_told(&mut self, words: &str) {
        while !self.told.contains(words) {
            match self.stderr.recv_timeout(self.timeout) {
                Ok(line) => self.told += &line,
                Err(_) => self.fail(&format!("it was not told {words:?}")),
            }
        }
    }

    /// Waits until a signal has stopped or ended the process.
    #[track_caller]
    pub fn wait_until_still(&self) {
        wait_until("the process has stopped or ended", || self.has_reached(libc::WEXITED | libc::WSTOPPED));
    }

    fn has_reached(&self, states: i32) -> bool {
        // SAFETY: all zeros is a valid `siginfo_t`; `waitid` sets its pid only if the child is in such a state.
        unsafe {
            let mut info: libc::siginfo_t = mem::zeroed();
            libc::waitid(libc::P_PID, self.pid(), &mut info, states | libc::WNOHANG | libc::WNOWAIT);
            info.si_pid() != 0
        }
    }

    /// Closes stdin, and waits for the program to end by itself.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        drop(self.process.stdin.take());
        if poll(self.timeout, || self.has_exited().then_some(())).is_none() {
            self.fail("timed out waiting for the exit");
        }
        self.end()
    }

    /// Kills the program with SIGKILL.
    pub fn kill(mut self) -> Outcome {
        self.end()
    }

    #[track_caller]
    fn fail(&mut self, what: &str) -> ! {
        // A program that is on its way out should be shown with its own status.
        poll(Duration::from_millis(200), || self.has_exited().then_some(()));
        panic!("{what}: {}", self.end());
    }

    fn end(&mut self) -> Outcome {
        // SAFETY: `kill` touches no memory, and the group's id is ours until we reap its leader.
        unsafe { libc::kill(-self.pid().cast_signed(), libc::SIGKILL) };
        self.reaped = true;
        let status = self.process.wait().expect("the child can be reaped");
        let rest = |lines: &Receiver<String>| {
            std::iter::from_fn(|| lines.recv_timeout(self.timeout).ok()).collect::<String>()
        };
        let (stdout, stderr) = (rest(&self.stdout), self.told.clone() + &rest(&self.stderr));
        Outcome { command: self.command.clone(), pid: self.pid(), status, stdout, stderr }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if !self.reaped {
            let outcome = self.end();
            if thread::panicking() {
                eprintln!("still running at the failure: {outcome}");
            }
        }
    }
}

/// Reads `pipe` on a thread, so that the program never blocks on it. Lines keep their ends.
fn lines_of(pipe: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let (mut pipe, mut line) = (BufReader::new(pipe), Vec::new());
        while pipe.read_until(b'\n', &mut line).is_ok_and(|length| length > 0)
            && sender.send(String::from_utf8_lossy(&line).into_owned()).is_ok()
        {
            line.clear();
        }
    });
    receiver
}
