//! What a stream can be asked to do, with the test kernels computed on the host.

use std::ffi::{CStr, c_char, c_void};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::{ptr, slice};

use crate::status::{Error, Result, require};
use crate::storage::Storage;

/// Device memory is host memory, at the same address.
pub type Address = usize;
pub type HostFunction = extern "C" fn(data: usize);

/// What one round of `churn` takes on an H100, more or less.
const ROUND_NS: u64 = 10;
const LAUNCH_NS: u64 = 2_000;

#[derive(Clone)]
pub enum Command {
    /// Does nothing, in order: an event.
    Marker,
    /// An event with timing. Its stream's clock counts the context's time on the GPU, and waits for a value.
    Stamp(Arc<AtomicU64>),
    Empty,
    Churn {
        data: Address,
        threads: usize,
        salt: u32,
        rounds: u32,
        finished: Address,
    },
    AwaitFlag {
        flag: Address,
        seen: Address,
        limit_ms: u32,
    },
    RaiseFlag {
        flag: Address,
    },
    Copy {
        to: Address,
        from: Address,
        bytes: usize,
    },
    /// A copy from pageable memory, which was read at the call.
    Upload {
        to: Address,
        bytes: Vec<u8>,
    },
    Fill {
        to: Address,
        pattern: Vec<u8>,
        count: usize,
    },
    Host(HostFunction, usize),
    WaitValue {
        at: Address,
        value: u32,
        relation: u32,
    },
    WriteValue {
        at: Address,
        value: u32,
    },
    /// A graph's allocation, and its free. They take effect when the graph is launched.
    Allocate(Address),
    Free(Address),
    /// Keeps freed memory's bytes for the commands before it.
    Keep(Arc<Storage>),
}

/// The kernels that can be run. `tests/cuda-client/src/kernels.ptx` is what a GPU runs in their place.
pub const KERNELS: [&str; 5] = ["empty", "_Z4idleIiEvv", "churn", "await_flag", "raise_flag"];

/// # Safety
/// `name` must be null or a C string.
pub unsafe fn kernel_named(name: *const c_char) -> Result<&'static str> {
    require(!name.is_null(), Error::InvalidValue)?;
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(name) }.to_bytes();
    KERNELS.into_iter().find(|known| known.as_bytes() == name).ok_or(Error::NotFound)
}

impl Command {
    /// # Safety
    /// `params` must be null, or point at pointers to the arguments of kernel `name`.
    pub unsafe fn kernel(name: &str, threads: usize, params: *const *const c_void) -> Result<Self> {
        require(matches!(name, "empty" | "_Z4idleIiEvv") || !params.is_null(), Error::InvalidValue)?;
        // SAFETY: the caller's promise.
        let address = |index| unsafe { *(*params.add(index)).cast::<Address>() };
        // SAFETY: the caller's promise.
        let number = |index| unsafe { *(*params.add(index)).cast::<u32>() };
        Ok(match name {
            "churn" => Self::Churn {
                data: address(0),
                threads,
                salt: number(1),
                rounds: number(2),
                finished: address(3),
            },
            "await_flag" => Self::AwaitFlag { flag: address(0), seen: address(1), limit_ms: number(2) },
            "raise_flag" => Self::RaiseFlag { flag: address(0) },
            _ => Self::Empty,
        })
    }

    /// The time that it needs on the GPU, if that is known beforehand.
    pub fn duration_ns(&self) -> u64 {
        match self {
            Self::Churn { rounds, .. } => LAUNCH_NS + u64::from(*rounds) * ROUND_NS,
            Self::Empty | Self::RaiseFlag { .. } | Self::Fill { .. } => LAUNCH_NS,
            _ => 0,
        }
    }

    /// Copies have channels of their own, which go on when the others are disabled.
    pub fn is_copy(&self) -> bool {
        matches!(self, Self::Copy { .. } | Self::Upload { .. })
    }

    /// Whether it is waiting for a word in memory to change.
    pub fn is_polling(&self) -> bool {
        match *self {
            Self::AwaitFlag { flag, .. } => word(flag).load(SeqCst) == 0,
            Self::WaitValue { at, value, relation } => {
                let found = word(at).load(SeqCst);
                match relation {
                    0 => (found.wrapping_sub(value) as i32) < 0,
                    1 => found != value,
                    2 => found & value == 0,
                    _ => found | value == u32::MAX,
                }
            }
            _ => false,
        }
    }

    /// Has the command's effect on memory, all at once.
    pub fn finish(&self) {
        match *self {
            Self::Churn { data, threads, salt, rounds, finished } => {
                let (factor, offset) = repeated(1_664_525, salt, rounds);
                for value in (0..threads).map(|thread| word(data + 4 * thread)) {
                    value.store(value.load(SeqCst).wrapping_mul(factor).wrapping_add(offset), SeqCst);
                }
                word(finished).fetch_add(1, SeqCst);
            }
            Self::AwaitFlag { flag, seen, .. } => word(seen).store(word(flag).load(SeqCst), SeqCst),
            Self::RaiseFlag { flag } => word(flag).store(1, SeqCst),
            Self::WriteValue { at, value } => word(at).store(value, SeqCst),
            Self::Copy { to, from, bytes } => copy(to, from, bytes),
            Self::Upload { to, ref bytes } => copy(to, bytes.as_ptr() as Address, bytes.len()),
            // `memmove` may store a word twice, and so undo what a peer has written there in between.
            Self::Fill { to, ref pattern, count } if pattern.len() == 4 && to.is_multiple_of(4) => {
                let value = u32::from_ne_bytes(std::array::from_fn(|index| pattern[index]));
                (0..count).for_each(|index| word(to + 4 * index).store(value, SeqCst));
            }
            Self::Fill { to, ref pattern, count } => {
                let bytes = pattern.repeat(count);
                copy(to, bytes.as_ptr() as Address, bytes.len());
            }
            Self::Marker | Self::Stamp(_) | Self::Empty | Self::Host(..) | Self::WaitValue { .. } => {}
            Self::Allocate(_) | Self::Free(_) | Self::Keep(_) => {}
        }
    }
}

/// The factor and offset of `x * factor + offset` applied `times` times.
fn repeated(factor: u32, offset: u32, times: u32) -> (u32, u32) {
    if times == 0 {
        return (1, 0);
    }
    let twice = (factor.wrapping_mul(factor), offset.wrapping_mul(factor).wrapping_add(offset));
    let (f, o) = repeated(twice.0, twice.1, times / 2);
    if times.is_multiple_of(2) {
        (f, o)
    } else {
        (f.wrapping_mul(factor), o.wrapping_mul(factor).wrapping_add(offset))
    }
}

pub fn read(from: Address, bytes: usize) -> Vec<u8> {
    // SAFETY: programs keep the memory that they name in a command valid until it has finished.
    unsafe { slice::from_raw_parts(from as *const u8, bytes) }.to_vec()
}

fn copy(to: Address, from: Address, bytes: usize) {
    // SAFETY: as in `read`.
    unsafe { ptr::copy(from as *const u8, to as *mut u8, bytes) }
}

fn word<'a>(at: Address) -> &'a AtomicU32 {
    // SAFETY: as in `read`.
    unsafe { AtomicU32::from_ptr(at as *mut u32) }
}
