//! What each process holds of each GPU's memory.
//!
//! A process has one account, which only it adds to. A record lock on the account tells that it is alive, so a
//! forked child has none. Whoever takes memory holds a record lock on the books meanwhile.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{LazyLock, Mutex};
use std::{env, process};

use crate::machine::{GPUS, MACHINE, Machine};
use crate::status::{Error, Result, require};

pub const DEFAULT_CAPACITY: usize = 16 << 30;
/// What NVML counts in a card's total besides its [`CAPACITY`].
pub const RESERVED_BY_DRIVER: usize = 615 << 20;

/// The memory of each GPU.
pub static CAPACITY: LazyLock<usize> = LazyLock::new(|| {
    env::var("STANDIN_MEMORY")
        .map_or(DEFAULT_CAPACITY, |bytes| bytes.parse().expect("STANDIN_MEMORY is a number of bytes"))
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Resident,
    /// It takes no room on the GPU, which can be oversubscribed with it.
    Managed,
}

#[repr(C)]
pub(crate) struct Books {
    peaks: [AtomicUsize; GPUS],
    /// Accounts are never used twice.
    accounts_used: AtomicUsize,
    accounts: [Account; 4096],
}

#[repr(C)]
struct Account {
    pid: AtomicU32,
    /// By GPU, and then by [`Kind`].
    bytes: [[AtomicUsize; 2]; GPUS],
}

/// What one live process holds of one GPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Holding {
    pub pid: u32,
    pub resident: usize,
    pub managed: usize,
}

impl Holding {
    pub fn bytes(&self) -> usize {
        self.resident + self.managed
    }
}

impl Machine {
    /// Those who hold anything of `gpu`. A process is listed once for each stand-in that it uses.
    pub fn holdings(&self, gpu: usize) -> Vec<Holding> {
        let books = self.books();
        let accounts = books.accounts.iter().take(books.accounts_used.load(SeqCst));
        let holding = |account: &Account| {
            let [resident, managed] = account.bytes[gpu].each_ref().map(|bytes| bytes.load(SeqCst));
            (resident + managed > 0 && self.is_owned(account)).then(|| Holding {
                pid: account.pid.load(SeqCst),
                resident,
                managed,
            })
        };
        accounts.filter_map(holding).collect()
    }

    /// What `pid` holds of `gpu`, managed memory included.
    pub fn held_by(&self, pid: u32, gpu: usize) -> usize {
        self.holdings(gpu).iter().filter(|holding| holding.pid == pid).map(Holding::bytes).sum()
    }

    /// The most that all processes together have held of `gpu` at one time, managed memory included.
    pub fn peak(&self, gpu: usize) -> usize {
        self.books().peaks[gpu].load(SeqCst)
    }
}

/// What is left of `gpu`'s [`CAPACITY`].
pub fn free_bytes(gpu: usize) -> usize {
    left_by(&MACHINE.holdings(gpu))
}

fn left_by(holdings: &[Holding]) -> usize {
    CAPACITY.saturating_sub(holdings.iter().map(|holding| holding.resident).sum())
}

static OWN: LazyLock<&Account> = LazyLock::new(|| {
    let books = MACHINE.books();
    let account = &books.accounts[books.accounts_used.fetch_add(1, SeqCst)];
    account.pid.store(process::id(), SeqCst);
    MACHINE.lock(account, libc::F_SETLK, libc::F_WRLCK);
    account
});

/// An entry in this process's account, until it is dropped.
pub struct Charge {
    gpu: usize,
    kind: Kind,
    bytes: usize,
}

impl Charge {
    pub fn new(gpu: usize, kind: Kind, bytes: usize) -> Result<Self> {
        // A record lock does not keep out the process's other threads.
        static TAKING: Mutex<()> = Mutex::new(());
        let (_taking, books) = (TAKING.lock().unwrap(), MACHINE.books());
        MACHINE.wait_for_lock(books);
        let holdings = MACHINE.holdings(gpu);
        let fits = kind == Kind::Managed || bytes <= left_by(&holdings);
        if fits {
            OWN.bytes[gpu][kind as usize].fetch_add(bytes, SeqCst);
            books.peaks[gpu].fetch_max(holdings.iter().map(Holding::bytes).sum::<usize>() + bytes, SeqCst);
        }
        MACHINE.lock(books, libc::F_SETLK, libc::F_UNLCK);
        require(fits, Error::OutOfMemory).map(|()| Self { gpu, kind, bytes })
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        OWN.bytes[self.gpu][self.kind as usize].fetch_sub(self.bytes, SeqCst);
    }
}
