//! What a finished program left behind.

use std::fmt;
use std::process::ExitStatus;

/// A program's exit status and output.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub command: String,
    pub pid: u32,
    pub status: ExitStatus,
    /// Without the lines already taken through [`crate::Child`].
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// The lines that the library wrote to stderr.
    pub fn warnings(&self) -> Vec<&str> {
        self.stderr.lines().filter(|line| line.starts_with("xsched[")).collect()
    }

    #[track_caller]
    pub fn assert_success(&self) -> &Self {
        assert!(self.status.success(), "{self}");
        self
    }

    /// The program succeeded, and the library said nothing.
    #[track_caller]
    pub fn assert_clean(&self) -> &Self {
        assert!(self.warnings().is_empty(), "unexpected warning from {self}");
        self.assert_success()
    }

    /// The same, but it may have been told that the policy does not use some of its hints.
    #[track_caller]
    pub fn assert_clean_but_for_hints(&self) -> &Self {
        let is_clean = self.warnings().iter().all(|line| line.contains(" no effect under the policy "));
        assert!(is_clean, "unexpected warning from {self}");
        self.assert_success()
    }

    /// The program succeeded, and the library said one thing, with all of `words` in it.
    #[track_caller]
    pub fn assert_one_warning(&self, words: &[&str]) -> &Self {
        let found = matches!(self.warnings()[..], [line] if words.iter().all(|word| line.contains(word)));
        assert!(found, "expected one warning with {words:?} from {self}");
        self.assert_success()
    }

    /// Status, stdout and stderr all equal those of `other`.
    #[track_caller]
    pub fn assert_same_as(&self, other: &Self) -> &Self {
        let same = (self.status, &self.stdout, &self.stderr) == (other.status, &other.stdout, &other.stderr);
        assert!(same, "{self}\ndiffers from {other}");
        self
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { command, pid, status, stdout, stderr } = self;
        write!(f, "`{command}` (pid {pid}, {status})\n--- stdout\n{stdout}--- stderr\n{stderr}---")
    }
}
