//! The simulated GPUs: a mapped file with one slot for each context.
//!
//! A context's work is measured on its own clock, `served`, which runs only while the GPU works for it. Its
//! owner says how far that clock has to go, in `wanted`. Whoever looks at a GPU first shares out the time
//! since the last look among the runnable contexts, by the length of their slices. So a stopped process's
//! backlog still runs, and since there is no lock, it holds up nobody. A record lock on the slot, which the
//! kernel drops, tells that its owner is alive.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::time::Duration;
use std::{env, mem, process, ptr};

use crate::books::Books;

pub const GPUS: usize = 2;
/// The time slice that the driver gives to a new context.
pub const STOCK_SLICE_US: u64 = 2048;
const SHORT_SLICE_US: u64 = 250;
const SWITCH_US: u64 = 150;
/// How long two short slices may be runnable together. A handover takes a millisecond; the rest is for
/// a loaded machine.
const HANDOVER_NS: u64 = 400_000_000;
/// Switches are counted in fractions, since a look may cover less than one round of slices.
const WHOLE_SWITCH: u64 = 1000;

pub static MACHINE: LazyLock<Machine> = LazyLock::new(|| {
    let machine = env::var_os("STANDIN_DIR").map_or_else(Machine::private, |dir| Machine::open(dir.as_ref()));
    machine.expect("cannot map the simulated GPUs")
});

/// Records that the driver or the GPU was used in a way that real ones would punish.
pub fn violation(what: &str) {
    MACHINE.record(what);
}

#[repr(C)]
struct Shared {
    gpus: [Gpu; GPUS],
    /// Slots are never used twice.
    slots_used: AtomicUsize,
    slots: [Slot; 4096],
    books: Books,
}

#[repr(C)]
struct Gpu {
    shared_out_until_ns: AtomicU64,
    /// The address in the file of the slot that last ran alone; zero after a time of sharing.
    resident: AtomicUsize,
    /// Grows while two short slices are runnable, and shrinks as fast otherwise.
    crowded_ns: AtomicU64,
}

#[repr(C)]
pub struct Slot {
    pid: AtomicU32,
    gpu: AtomicUsize,
    pub slice_us: AtomicU64,
    /// Those of the context's groups for copies. They are kept, and have no effect.
    pub copy_slices_us: [AtomicU64; 3],
    pub disabled: AtomicBool,
    pub disables: AtomicU64,
    pub wanted_ns: AtomicU64,
    pub served_ns: AtomicU64,
    switches: AtomicU64,
}

impl Slot {
    pub fn gpu(&self) -> usize {
        self.gpu.load(SeqCst)
    }

    pub fn switches(&self) -> u64 {
        self.switches.load(SeqCst) / WHOLE_SWITCH
    }

    fn backlog_ns(&self) -> u64 {
        self.wanted_ns.load(SeqCst).saturating_sub(self.served_ns.load(SeqCst))
    }

    fn serve(&self, ns: u64) {
        let limit = self.wanted_ns.load(SeqCst);
        _ = self.served_ns.fetch_update(SeqCst, SeqCst, |at| (at < limit).then(|| limit.min(at + ns)));
    }
}

/// A live context, as the GPU sees it.
#[derive(Clone, Debug)]
pub struct ContextView {
    pub pid: u32,
    pub gpu: usize,
    pub slice_us: u64,
    pub copy_slices_us: [u64; 3],
    /// Whether its channels are disabled, and how often they have been.
    pub disabled: bool,
    pub disables: u64,
    /// The device time that it has had.
    pub served: Duration,
    /// The work that it could do without any help from its process.
    pub backlog: Duration,
}

pub struct Machine {
    file: File,
    shared: &'static Shared,
    log: Option<PathBuf>,
}

impl Machine {
    /// The GPUs of the processes whose `STANDIN_DIR` is `directory`.
    pub fn open(directory: &Path) -> io::Result<Self> {
        let path = directory.join("gpus");
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        Self::map(file, Some(directory.join("violations")))
    }

    fn private() -> io::Result<Self> {
        // SAFETY: the name is a C string.
        match unsafe { libc::memfd_create(c"gpus".as_ptr(), libc::MFD_CLOEXEC) } {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: the descriptor is new, and nobody else's.
            descriptor => Self::map(unsafe { File::from_raw_fd(descriptor) }, None),
        }
    }

    fn map(file: File, log: Option<PathBuf>) -> io::Result<Self> {
        let (size, access) = (size_of::<Shared>(), libc::PROT_READ | libc::PROT_WRITE);
        file.set_len(size as u64)?;
        // SAFETY: a new mapping, at an address of the kernel's choice.
        let base =
            unsafe { libc::mmap(ptr::null_mut(), size, access, libc::MAP_SHARED, file.as_raw_fd(), 0) };
        if base == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: it is never unmapped, and holds only atomics, for which zero is valid.
        Ok(Self { file, shared: unsafe { &*base.cast() }, log })
    }

    pub fn contexts(&self) -> Vec<ContextView> {
        (0..GPUS).for_each(|gpu| self.advance(gpu));
        let view = |slot: &Slot| ContextView {
            pid: slot.pid.load(SeqCst),
            gpu: slot.gpu(),
            slice_us: slot.slice_us.load(SeqCst),
            copy_slices_us: slot.copy_slices_us.each_ref().map(|slice| slice.load(SeqCst)),
            disabled: slot.disabled.load(SeqCst),
            disables: slot.disables.load(SeqCst),
            served: Duration::from_nanos(slot.served_ns.load(SeqCst)),
            backlog: Duration::from_nanos(slot.backlog_ns()),
        };
        self.slots().filter(|slot| self.is_owned(*slot)).map(view).collect()
    }

    /// One line for each violation so far, by any process.
    pub fn violations(&self) -> String {
        self.log.as_ref().and_then(|log| fs::read_to_string(log).ok()).unwrap_or_default()
    }

    fn record(&self, what: &str) {
        let line = format!("stand-in driver in process {}: {what}\n", process::id());
        match self.log.as_ref().and_then(|log| File::options().append(true).create(true).open(log).ok()) {
            Some(mut log) => _ = log.write_all(line.as_bytes()),
            None => eprint!("{line}"),
        }
    }

    pub(crate) fn claim(&self, gpu: usize) -> &'static Slot {
        let slot = &self.shared.slots[self.shared.slots_used.fetch_add(1, SeqCst)];
        slot.pid.store(process::id(), SeqCst);
        slot.gpu.store(gpu, SeqCst);
        slot.copy_slices_us
            .iter()
            .chain([&slot.slice_us])
            .for_each(|slice| slice.store(STOCK_SLICE_US, SeqCst));
        self.lock(slot, libc::F_SETLK, libc::F_WRLCK);
        slot
    }

    pub(crate) fn release(&self, slot: &Slot) {
        self.lock(slot, libc::F_SETLK, libc::F_UNLCK);
    }

    /// Whether `slot` is on its GPU at this moment. Several that are runnable have it in turn, each for its slice.
    pub fn is_resident(&self, slot: &Slot) -> bool {
        let runnable = self.runnable(slot.gpu());
        let length = |slot: &Slot| (slot.slice_us.load(SeqCst) + SWITCH_US) * 1000;
        let ends = runnable.iter().scan(0, |end, slot| {
            *end += length(slot);
            Some((*end, *slot))
        });
        match monotonic_ns().checked_rem(runnable.iter().map(|slot| length(slot)).sum()) {
            Some(at) => {
                ends.into_iter().find(|(end, _)| at < *end).is_some_and(|(_, found)| ptr::eq(found, slot))
            }
            None => self.shared.gpus[slot.gpu()].resident.load(SeqCst) == self.offset(slot),
        }
    }

    fn runnable(&self, gpu: usize) -> Vec<&'static Slot> {
        self.slots()
            .filter(|slot| slot.gpu() == gpu && slot.backlog_ns() > 0 && !slot.disabled.load(SeqCst))
            .filter(|slot| self.is_owned(*slot))
            .collect()
    }

    /// Brings `gpu` up to the present. Call it before any change to a slot, so that the past is not rewritten.
    pub fn advance(&self, gpu: usize) {
        let (state, now) = (&self.shared.gpus[gpu], monotonic_ns());
        let mut left_ns = now.saturating_sub(state.shared_out_until_ns.fetch_max(now, SeqCst));
        while left_ns > 0 {
            let runnable = self.runnable(gpu);
            let spent_ns = match runnable[..] {
                [] => left_ns,
                [only] => self.run_alone(state, only, left_ns),
                _ => {
                    self.count_arrival(state, &runnable);
                    run_together(&runnable, left_ns)
                }
            };
            self.watch_short_slices(state, &runnable, spent_ns);
            left_ns -= spent_ns;
        }
    }

    fn run_alone(&self, gpu: &Gpu, slot: &Slot, most_ns: u64) -> u64 {
        if gpu.resident.swap(self.offset(slot), SeqCst) != self.offset(slot) {
            slot.switches.fetch_add(WHOLE_SWITCH, SeqCst);
        }
        let spent_ns = slot.backlog_ns().min(most_ns);
        slot.serve(spent_ns);
        spent_ns
    }

    /// When sharing begins, the longest slice is switched to, even if it then needs only part of a round. Of equal
    /// ones, that is a newcomer's.
    fn count_arrival(&self, gpu: &Gpu, slots: &[&Slot]) {
        let resident = gpu.resident.swap(0, SeqCst);
        let longest =
            slots.iter().max_by_key(|slot| (slot.slice_us.load(SeqCst), resident != self.offset(**slot)));
        if let Some(slot) = longest.filter(|slot| resident != 0 && resident != self.offset(**slot)) {
            slot.switches.fetch_add(WHOLE_SWITCH, SeqCst);
        }
    }

    fn watch_short_slices(&self, gpu: &Gpu, runnable: &[&Slot], spent_ns: u64) {
        let short = runnable.iter().filter(|slot| slot.slice_us.load(SeqCst) <= SHORT_SLICE_US);
        let pids: Vec<u32> = short.map(|slot| slot.pid.load(SeqCst)).collect();
        if pids.len() < 2 {
            _ = gpu.crowded_ns.fetch_update(SeqCst, SeqCst, |ns| Some(ns.saturating_sub(spent_ns)));
        } else if gpu.crowded_ns.fetch_add(spent_ns, SeqCst) + spent_ns > HANDOVER_NS {
            gpu.crowded_ns.store(0, SeqCst);
            self.record(&format!("contexts of {pids:?} were runnable together on short slices"));
        }
    }

    fn slots(&self) -> impl Iterator<Item = &'static Slot> {
        self.shared.slots.iter().take(self.shared.slots_used.load(SeqCst))
    }

    pub(crate) fn directory(&self) -> Option<&Path> {
        self.log.as_ref()?.parent()
    }

    pub(crate) fn books(&self) -> &'static Books {
        &self.shared.books
    }

    fn offset<T>(&self, part: &T) -> usize {
        let offset = ptr::from_ref(part).addr().wrapping_sub(ptr::from_ref(self.shared).addr());
        assert!(offset < size_of::<Shared>(), "not a part of the file");
        offset
    }

    /// Unlike `F_GETLK`, `F_OFD_GETLK` also sees the asker's own record locks.
    pub(crate) fn is_owned<T>(&self, part: &T) -> bool {
        self.lock(part, libc::F_OFD_GETLK, libc::F_WRLCK) != Some(libc::F_UNLCK)
    }

    pub(crate) fn lock<T>(&self, part: &T, command: i32, kind: i32) -> Option<i32> {
        // SAFETY: `flock` holds only integers.
        let mut lock: libc::flock = unsafe { mem::zeroed() };
        (lock.l_type, lock.l_start, lock.l_len) = (kind as i16, self.offset(part) as i64, 1);
        // SAFETY: the lock commands take a `flock`.
        let status = unsafe { libc::fcntl(self.file.as_raw_fd(), command, &mut lock) };
        (status == 0).then_some(lock.l_type.into())
    }
}

/// Goes round `slots` until the first has finished or `most_ns` have passed, and says how long that took.
fn run_together(slots: &[&Slot], most_ns: u64) -> u64 {
    let slices: Vec<f64> = slots.iter().map(|slot| slot.slice_us.load(SeqCst).max(1) as f64 * 1e3).collect();
    let round_ns: f64 = slices.iter().map(|slice| slice + SWITCH_US as f64 * 1e3).sum();
    let to_finish = slots.iter().zip(&slices).map(|(slot, slice)| slot.backlog_ns() as f64 / slice);
    let rounds = to_finish.fold(most_ns as f64 / round_ns, f64::min);
    for (slot, slice) in slots.iter().zip(&slices) {
        slot.serve((rounds * slice).ceil() as u64);
        slot.switches.fetch_add((rounds * WHOLE_SWITCH as f64).round() as u64, SeqCst);
    }
    most_ns.min((rounds * round_ns).ceil() as u64)
}

fn monotonic_ns() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is valid to write.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
