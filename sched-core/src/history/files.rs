//! The files of a history: appending to the newest, and moving it aside when it is full.
//!
//! Many processes do this at once, and none waits for another. One that appends to a file that has just been moved
//! loses nothing, since the older files are read too.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, Stat, fchmod, fstat, linkat, lstat, openat, renameat, stat,
    unlinkat,
};
use rustix::io::{Errno, fcntl_dupfd_cloexec};

use crate::os::{self, clock};
use crate::table::sharing;

/// How many files a history has at most, and the size at which the newest is full.
pub const FILES: usize = 8;
pub const FILE_SIZE: u64 = 64 << 20;

/// The name of `newest` after it has been moved aside `age` times.
pub fn generation(newest: &Path, age: usize) -> PathBuf {
    if age == 0 { newest.into() } else { with_suffix(newest, &format!(".{age}")) }
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Appends in one write, so that the lines of processes that end together do not mix.
pub(super) fn append(path: &Path, lines: &[u8], is_shared: bool, file_size: u64) -> io::Result<()> {
    let (mut file, mut found) = open(path, is_shared)?;
    if found.st_size as u64 >= file_size {
        // The lock lets only one writer move the files. It is of no use if a stopped process has it.
        let is_overfull = found.st_size as u64 >= file_size + file_size / 8;
        let is_newest =
            || lstat(path).is_ok_and(|now| (now.st_dev, now.st_ino) == (found.st_dev, found.st_ino));
        if (try_lock(&file) || is_overfull) && is_newest() {
            // In a folder with the sticky bit only the files' owner can, and may come by in time.
            if let Some(why) = rotate(path).err().filter(|_| is_overfull) {
                return Err(io::Error::other(format!("it is full, and cannot be moved aside: {why}")));
            }
        }
        (file, found) = open(path, is_shared)?;
    }
    let mut last = *b"\n";
    if found.st_size > 0 {
        file.read_at(&mut last, found.st_size as u64 - 1)?;
    }
    let bytes = [if last == *b"\n" { &b""[..] } else { b"\n" }, lines].concat();
    if os::without_fatal_signal(|| file.write(&bytes))? < bytes.len() {
        return Err(io::Error::other("the disk is full, or a quota or a limit on file size is reached"));
    }
    Ok(())
}

/// Makes the file if it is missing. It follows no link, with which a member could lead others to a file of theirs.
fn open(path: &Path, is_shared: bool) -> io::Result<(File, Stat)> {
    let flags = OFlags::RDWR
        | OFlags::APPEND
        | OFlags::CLOEXEC
        | OFlags::NOFOLLOW
        | OFlags::NONBLOCK
        | OFlags::NOCTTY;
    let mut attempts = 0;
    let mut file = loop {
        attempts += 1;
        match openat(CWD, path, flags, Mode::empty()) {
            // Another may move it aside again before we have it open.
            Err(Errno::NOENT) if attempts < 4 => create(path, is_shared)?,
            Err(Errno::LOOP) => return Err(io::Error::other("it is a symbolic link. Name the file itself")),
            opened => break opened?,
        }
    };
    // A program started with stdout closed must not print into the history.
    if file.as_raw_fd() <= libc::STDERR_FILENO {
        file = fcntl_dupfd_cloexec(&file, libc::STDERR_FILENO + 1)?;
    }
    let found = fstat(&file)?;
    if !FileType::from_raw_mode(found.st_mode).is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok((file.into(), found))
}

/// A shared file is for whoever may write to its folder. It gets its name only once it has those permissions.
fn create(path: &Path, is_shared: bool) -> io::Result<()> {
    let make = |path: &Path| {
        let (flags, private) = (OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL, Mode::RUSR | Mode::WUSR);
        let file = File::from(openat(CWD, path, flags | OFlags::CLOEXEC, private)?);
        // Some file systems have no permissions to set.
        _ = fchmod(&file, private);
        if let Some(mut folder) = path.parent().filter(|_| is_shared).and_then(|folder| stat(folder).ok()) {
            folder.st_mode &= !libc::S_ISVTX;
            _ = sharing::share(&file, &folder, sharing::by_access_list);
        }
        Ok(())
    };
    let new = with_suffix(path, &format!(".new-{}-{}", std::process::id(), clock::now()));
    let linked = make(&new).and_then(|()| linkat(CWD, &new, CWD, path, AtFlags::empty()));
    _ = unlinkat(CWD, &new, AtFlags::empty());
    // And some have no links.
    match linked.or_else(|why| if why == Errno::EXIST { Ok(()) } else { make(path) }) {
        Err(Errno::EXIST) => Ok(()),
        made => Ok(made?),
    }
}

/// Fails only if another has the lock: some file systems have none. Closing `file` gives it up.
fn try_lock(file: &File) -> bool {
    let (l_type, l_whence) = (libc::F_WRLCK as _, libc::SEEK_SET as _);
    // On SMB a lock keeps others from writing to its bytes, so it is on one that no file reaches.
    let lock = libc::flock { l_type, l_whence, l_start: 1 << 40, l_len: 1, l_pid: 0 };
    // SAFETY: the command takes a pointer to a `flock`, and does not wait.
    let has_failed = unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &lock) } != 0;
    !(has_failed && matches!(io::Error::last_os_error().raw_os_error(), Some(libc::EAGAIN | libc::EACCES)))
}

/// Moves the files up to the first free name, or over the oldest. So one that was cut short is taken up again.
fn rotate(newest: &Path) -> io::Result<()> {
    let free = (1..FILES).find(|age| lstat(generation(newest, *age)).is_err()).unwrap_or(FILES - 1);
    let mut ages = (0..free).rev();
    Ok(ages.try_for_each(|age| renameat(CWD, generation(newest, age), CWD, generation(newest, age + 1)))?)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};
    use std::{fs, thread};

    use super::*;

    /// The oldest first.
    fn all_lines(newest: &Path) -> Vec<String> {
        let texts = (0..2 * FILES).rev().filter_map(|age| fs::read_to_string(generation(newest, age)).ok());
        texts.collect::<String>().lines().filter(|line| !line.is_empty()).map(String::from).collect()
    }

    #[test]
    fn only_the_oldest_lines_go() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("h");
        for number in 0..1000 {
            append(&path, format!("{number:09}\n").as_bytes(), false, 100).unwrap();
        }
        let kept: Vec<_> = (1000 - 10 * FILES..1000).map(|number| format!("{number:09}")).collect();
        assert_eq!(all_lines(&path), kept);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), FILES);
    }

    #[test]
    fn writers_that_rotate_together_lose_no_line() {
        let folder = tempfile::tempdir().unwrap();
        let (path, line) = (folder.path().join("h"), |writer, number| format!("{writer}{number:08}"));
        thread::scope(|scope| {
            for writer in 0..8 {
                let add = |number| append(&path, (line(number % 8, number) + "\n").as_bytes(), true, 8000);
                scope.spawn(move || (writer..4000).step_by(8).try_for_each(add).unwrap());
            }
        });
        let mut found = all_lines(&path);
        found.sort_by_key(|line| line[1..].to_owned());
        assert!(found == (0..4000).map(|number| line(number % 8, number)).collect::<Vec<_>>());
        assert!(generation(&path, 4).exists());
    }

    #[test]
    fn a_lock_that_is_never_given_up_only_delays_the_rotation() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("h");
        let (stopped, _) = open(&path, false).unwrap();
        assert!(try_lock(&stopped));
        (0..100).for_each(|_| append(&path, b"123456789\n", false, 800).unwrap());
        assert_eq!([1, 0].map(|age| fs::metadata(generation(&path, age)).unwrap().len()), [900, 100]);
    }

    #[test]
    fn a_new_file_is_for_those_who_may_write_to_its_folder() {
        for (folder_mode, is_shared, wanted) in
            [(0o755, true, 0o600), (0o2770, true, 0o660), (0o1777, true, 0o666), (0o777, false, 0o600)]
        {
            let folder = tempfile::tempdir().unwrap();
            fs::set_permissions(&folder, fs::Permissions::from_mode(folder_mode)).unwrap();
            let path = folder.path().join("h");
            append(&path, b"line\n", is_shared, 100).unwrap();
            assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, wanted, "{folder_mode:o}");
        }
    }

    #[test]
    fn a_link_is_not_followed() {
        let folder = tempfile::tempdir().unwrap();
        let [link, target] = ["h", "target"].map(|name| folder.path().join(name));
        fs::write(&target, "").and_then(|()| symlink(&target, &link)).unwrap();
        assert!(append(&link, b"line\n", true, 100).unwrap_err().to_string().contains("symbolic link"));
        assert_eq!(fs::read(&target).unwrap(), b"");
    }
}
