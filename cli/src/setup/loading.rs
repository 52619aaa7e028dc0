//! Whether a library loads, and whether anyone still counts on that.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};

const NOBODY: u32 = 65534;

/// Starts a program under `library`, as a user without rights, and looks for it in that program's memory.
pub fn prove(library: &Path) -> anyhow::Result<()> {
    let program = || {
        let mut program = Command::new("/bin/sh");
        program.args(["-c", "cat /proc/self/maps"]).current_dir("/").env_clear();
        program.env("PATH", "/usr/bin:/bin").env("LD_PRELOAD", library).env("LD_BIND_NOW", "1");
        program
    };
    // A user namespace may have no other user.
    let output = program().uid(NOBODY).gid(NOBODY).output().or_else(|_| program().output());
    let output = output.context("cannot start /bin/sh to try the library")?;
    let name = library.file_name().unwrap_or_default().to_string_lossy();
    let is_mapped = String::from_utf8_lossy(&output.stdout).contains(&*name);
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success() && said.is_empty() && is_mapped,
        "the library does not load for other users ({}). It must be whole and made for this machine, and lie where \
         all may read it, on a file system without noexec",
        said.lines().next().map_or_else(|| output.status.to_string(), String::from)
    );
    Ok(())
}

/// Whether another process was started with `library` in a variable, and so would pass it on to its children.
pub fn is_preloaded(library: &str) -> bool {
    let own = std::process::id().to_string();
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut others = processes.filter(|entry| {
        entry.file_name().to_str().is_some_and(|name| name != own && name.parse::<u32>().is_ok())
    });
    let file = fs::metadata(library).ok().map(|found| (found.dev(), found.ino()));
    others.any(|entry| {
        let variables = fs::read(entry.path().join("environ")).unwrap_or_default();
        let preloads = variables.split(|byte| *byte == 0).find_map(|it| it.strip_prefix(b"LD_PRELOAD="));
        // In a container the same path may be another file.
        let theirs = || fs::metadata(entry.path().join(format!("root{library}"))).ok();
        preloads.is_some_and(|list| String::from_utf8_lossy(list).contains(library))
            && theirs().is_none_or(|found| Some((found.dev(), found.ino())) == file)
    })
}
