//! Describes a program to start, with or without the preload.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use crate::wait::patience;
use crate::{Child, Outcome, library};

/// A command line and its environment. It inherits neither `LD_PRELOAD` nor any `XSCHED_*` variable, and
/// does not see the machine's rules. It has no history unless the test sets `XSCHED_HISTORY`, if only to nothing.
#[derive(Clone, Debug)]
pub struct Program {
    wrapper: Vec<OsString>,
    argv: Vec<OsString>,
    env: BTreeMap<OsString, OsString>,
    preloads: Vec<PathBuf>,
    dir: Option<PathBuf>,
    timeout: Duration,
}

impl Program {
    /// A program without the preload. [`crate::Domain::program`] makes one with it.
    pub fn new(path: impl AsRef<OsStr>) -> Self {
        let (wrapper, env, preloads) = Default::default();
        Self { wrapper, argv: vec![path.as_ref().into()], env, preloads, dir: None, timeout: patience() }
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.argv.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.insert(name.into(), value.as_ref().into());
        self
    }

    /// Takes back an earlier [`Self::env`].
    pub fn without_env(mut self, name: &str) -> Self {
        self.env.remove(OsStr::new(name));
        self
    }

    pub fn priority(self, priority: i32) -> Self {
        self.env("XSCHED_PRIORITY", priority.to_string())
    }

    pub fn max_level(self, level: u8) -> Self {
        self.env("XSCHED_MAX_LEVEL", level.to_string())
    }

    pub fn current_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.dir = Some(dir.into());
        self
    }

    /// Replaces the bound on each wait for this program.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Replaces all of `LD_PRELOAD`.
    pub fn preloads(mut self, libraries: impl IntoIterator<Item: Into<PathBuf>>) -> Self {
        self.preloads = libraries.into_iter().map(Into::into).collect();
        self
    }

    /// Starts the program through a tool such as `unshare` or `setpriv`, which gets the preload too.
    pub fn through(mut self, wrapper: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.wrapper.splice(..0, wrapper.into_iter().map(|word| word.as_ref().into()));
        self
    }

    /// The same program without our library. Other preloads stay.
    pub fn unloaded(&self) -> Self {
        let ours = library();
        self.clone().preloads(self.preloads.iter().filter(|path| **path != ours))
    }

    pub fn spawn(&self) -> Child {
        Child::spawn(self.command(), self.to_string(), self.timeout)
    }

    /// Runs the program to its end, with an empty stdin.
    #[track_caller]
    pub fn run(&self) -> Outcome {
        self.spawn().finish()
    }

    /// Runs the program without our library and with it, and returns the second outcome, which must be
    /// like the first. Both may be failures: the caller says what it expects.
    #[track_caller]
    pub fn run_same_as_unloaded(&self) -> Outcome {
        let unloaded = self.unloaded().run();
        let loaded = self.run();
        loaded.assert_same_as(&unloaded);
        loaded
    }

    fn words(&self) -> impl Iterator<Item = &OsString> {
        self.wrapper.iter().chain(&self.argv)
    }

    fn command(&self) -> Command {
        let mut words = self.words();
        let mut command = Command::new(words.next().expect("`new` stored the path"));
        // In a pod or a Slurm job, all of a test's programs would be one job.
        command
            .args(words)
            .env_remove("LD_PRELOAD")
            .env_remove("KUBERNETES_SERVICE_HOST")
            .env_remove("SLURM_JOB_ID");
        for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"XSCHED_")) {
            command.env_remove(name);
        }
        command.env("XSCHED_CONFIG", "/dev/null").env("XSCHED_HISTORY", "off").envs(&self.env);
        if !self.preloads.is_empty() {
            command.env("LD_PRELOAD", env::join_paths(&self.preloads).expect("no colon in a preload's path"));
        }
        if let Some(dir) = &self.dir {
            command.current_dir(dir);
        }
        command
    }
}

/// The shell command that does the same, for messages.
impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, value) in self.command().get_envs() {
            if let Some(value) = value {
                write!(f, "{}={value:?} ", name.display())?;
            }
        }
        f.write_str(&self.words().map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" "))
    }
}
