//! Recognises programs that no preload can reach, which would otherwise run unscheduled in silence.

use std::ffi::{CString, OsStr};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, ptr};

use elf::abi::PT_INTERP;
use elf::endian::AnyEndian;

/// The kernel's limits on a chain of `#!` lines, and on the length of one.
const INTERPRETERS: usize = 5;
const LINE: u64 = 256;

pub fn warning(program: &OsStr) -> Option<String> {
    let first = find(program)?;
    let last = std::iter::successors(Some(first.clone()), |script| interpreter(script))
        .take(1 + INTERPRETERS)
        .last()?;
    let obstacle = obstacle(&last)?;
    let whose = if last == first { String::new() } else { format!(", the interpreter of {first:?},") };
    Some(format!("warning: {last:?}{whose} {obstacle}"))
}

/// The file that `execvp` would run.
pub fn find(program: &OsStr) -> Option<PathBuf> {
    let is_program =
        |path: &PathBuf| fs::metadata(path).is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0);
    if program.as_bytes().contains(&b'/') {
        return Some(program.into()).filter(is_program);
    }
    let folders = env::var_os("PATH").unwrap_or("/bin:/usr/bin".into());
    env::split_paths(&folders).map(|folder| folder.join(program)).find(is_program)
}

/// The program on the `#!` line; behind `env`, the one that it starts.
fn interpreter(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    File::open(script).ok()?.take(LINE).read_to_end(&mut start).ok()?;
    let line = start.strip_prefix(b"#!")?.split(|byte| *byte == b'\n').next()?;
    let mut words = line.split(|byte| b" \t".contains(byte)).filter(|word| !word.is_empty());
    let named = Path::new(".").join(OsStr::from_bytes(words.next()?));
    let is_operand = |word: &&[u8]| !word.starts_with(b"-") && !word.contains(&b'=');
    let started = words.find(is_operand).filter(|_| named.ends_with("env"));
    started.and_then(|word| find(OsStr::from_bytes(word))).or_else(|| find(named.as_os_str()))
}

fn obstacle(program: &Path) -> Option<String> {
    let mode = fs::metadata(program).ok()?.mode();
    let privileged = |how| format!("{how}: if that raises its privileges, it runs unscheduled");
    if mode & libc::S_ISUID != 0 {
        Some(privileged("is setuid"))
    } else if mode & libc::S_ISGID != 0 {
        Some(privileged("is setgid"))
    } else if has_capabilities(program) {
        Some(privileged("has file capabilities"))
    } else {
        is_static(program)
            .then(|| "is statically linked: it runs unscheduled, and only passes the preload on".into())
    }
}

fn has_capabilities(program: &Path) -> bool {
    CString::new(program.as_os_str().as_bytes()).is_ok_and(|path| {
        // SAFETY: both names are C strings, and with a size of zero nothing is written.
        unsafe { libc::getxattr(path.as_ptr(), c"security.capability".as_ptr(), ptr::null_mut(), 0) > 0 }
    })
}

/// A static program names no loader. Nor does the dynamic loader itself, which a user may run by hand.
fn is_static(program: &Path) -> bool {
    let is_loader = program
        .canonicalize()
        .is_ok_and(|path| path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"ld-")));
    let elf =
        File::open(program).ok().and_then(|file| elf::ElfStream::<AnyEndian, _>::open_stream(file).ok());
    !is_loader && elf.is_some_and(|elf| elf.segments().iter().all(|segment| segment.p_type != PT_INTERP))
}
