//! Memory that processes share: a file in `STANDIN_DIR` with its bytes, and after them its number in the books.
//!
//! Every descriptor of the file holds a read lock, which lasts while it is open, mapped or on its way to another
//! process. The memory is in its maker's account; once the maker has let go of it or died, it takes room on the GPU
//! for as long as there is such a lock.

use std::fs::{self, File};
use std::mem;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::books;
use crate::machine::{GPUS, MACHINE, Machine};
use crate::status::{Error, Result, require};

#[repr(C)]
pub(crate) struct Shares {
    /// Entries are never used twice.
    used: AtomicUsize,
    entries: [Entry; 4096],
}

#[repr(C)]
struct Entry {
    /// [`GPUS`] for the host.
    gpu: AtomicUsize,
    bytes: AtomicUsize,
    /// The number of the maker's account.
    maker: AtomicUsize,
    is_let_go: AtomicBool,
    is_live: AtomicBool,
}

/// A process's part in shared memory.
pub struct Share {
    pub number: usize,
    is_maker: bool,
}

impl Share {
    /// A new one, with a file of zeros.
    pub(crate) fn create(gpu: Option<usize>, bytes: usize) -> Result<(Self, File)> {
        let shares = &MACHINE.books().shares;
        let number = shares.used.fetch_add(1, SeqCst);
        let file = File::create(MACHINE.share_file(number).ok_or(Error::NotSupported)?);
        file.and_then(|file| file.write_all_at(&number.to_ne_bytes(), bytes as u64))
            .or(Err(Error::OutOfMemory))?;
        let entry = &shares.entries[number];
        entry.gpu.store(gpu.unwrap_or(GPUS), SeqCst);
        entry.bytes.store(bytes, SeqCst);
        entry.maker.store(books::own_number(), SeqCst);
        entry.is_live.store(true, SeqCst);
        Ok((Self { number, is_maker: true }, open(number)?))
    }

    /// The part of one who has been given `file`.
    pub(crate) fn of(file: &File) -> Result<Self> {
        let mut number = [0; size_of::<usize>()];
        let at = file.metadata().or(Err(Error::InvalidValue))?.len().saturating_sub(number.len() as u64);
        file.read_exact_at(&mut number, at).or(Err(Error::InvalidValue))?;
        let number = usize::from_ne_bytes(number);
        let entry = MACHINE.books().shares.entries.get(number).ok_or(Error::InvalidValue)?;
        require(entry.is_live.load(SeqCst) && entry.bytes.load(SeqCst) as u64 == at, Error::InvalidValue)?;
        Ok(Self { number, is_maker: false })
    }

    fn entry(&self) -> &'static Entry {
        &MACHINE.books().shares.entries[self.number]
    }

    pub(crate) fn gpu(&self) -> Option<usize> {
        Some(self.entry().gpu.load(SeqCst)).filter(|&gpu| gpu < GPUS)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.entry().bytes.load(SeqCst)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.entry().is_let_go.fetch_or(self.is_maker, SeqCst);
    }
}

/// A new descriptor, if anybody still has the memory.
pub fn open(number: usize) -> Result<File> {
    let entry = MACHINE.books().shares.entries.get(number).ok_or(Error::InvalidValue)?;
    require(MACHINE.is_makers(entry) || MACHINE.is_kept(number), Error::InvalidValue)?;
    let path = MACHINE.share_file(number).ok_or(Error::NotSupported)?;
    let file = File::options().read(true).write(true).open(path).or(Err(Error::InvalidValue))?;
    lock(&file, libc::F_OFD_SETLK, libc::F_RDLCK);
    Ok(file)
}

fn lock(file: &File, command: i32, kind: i32) -> i32 {
    // SAFETY: `flock` holds only integers.
    let mut lock: libc::flock = unsafe { mem::zeroed() };
    lock.l_type = kind as i16;
    // SAFETY: the lock commands take a `flock`.
    assert_eq!(unsafe { libc::fcntl(file.as_raw_fd(), command, &mut lock) }, 0, "cannot lock shared memory");
    lock.l_type.into()
}

impl Machine {
    fn share_file(&self, number: usize) -> Option<PathBuf> {
        Some(self.directory()?.join(format!("shared-{number}")))
    }

    fn is_makers(&self, entry: &Entry) -> bool {
        !entry.is_let_go.load(SeqCst) && self.is_alive(entry.maker.load(SeqCst))
    }

    /// Whether anybody has a descriptor or a mapping. If not, the file goes.
    fn is_kept(&self, number: usize) -> bool {
        let Some(path) = self.share_file(number) else { return false };
        let is_locked = |file| lock(&file, libc::F_OFD_GETLK, libc::F_WRLCK) != libc::F_UNLCK;
        let is_kept = File::open(&path).is_ok_and(is_locked);
        if !is_kept {
            self.books().shares.entries[number].is_live.store(false, SeqCst);
            _ = fs::remove_file(path);
        }
        is_kept
    }

    /// The memory of `gpu` that is in no account, since only others than its maker still have it.
    pub fn orphaned(&self, gpu: usize) -> usize {
        let shares = &self.books().shares;
        let entries = shares.entries.iter().take(shares.used.load(SeqCst)).enumerate();
        entries
            .filter(|(_, entry)| entry.is_live.load(SeqCst) && entry.gpu.load(SeqCst) == gpu)
            .filter(|(number, entry)| !self.is_makers(entry) && self.is_kept(*number))
            .map(|(_, entry)| entry.bytes.load(SeqCst))
            .sum()
    }
}
