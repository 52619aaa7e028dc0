//! The `aclnn` operators. They share one signature, so they share one hook, and differ only in a number.
//!
//! Those in `operators.txt` are exported, for programs that link to them; `build.rs` writes that part. A lookup
//! of any operator, listed or not, is answered by a thunk. Nothing here needs relocating when the library is
//! loaded: an operator's [`Symbol`] is made at its first use.

use std::arch::global_asm;
use std::ffi::{CStr, CString};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use once_cell::race::OnceRef;
use sched_core::{contain, warn_once};

use super::calls;
use super::driver::Status;
use crate::interpose::{ENTRIES, Library, Missing, Site, Symbol, is_spare};
use crate::streams::{Handle, Stream};

/// Where an operator is looked for first, if it is not behind us.
pub const LIBRARY: &str = "libopapi";
const NAMES: &str = include_str!("operators.txt");
const MOST_OPERATORS: usize = 2048;
const THUNK_BYTES: usize = 16;

type Operator = unsafe extern "C-unwind" fn(Handle, u64, Handle, Stream) -> Status;

/// The listed ones come first, in their order.
static SYMBOLS: [OnceRef<Symbol>; MOST_OPERATORS] = [const { OnceRef::new() }; MOST_OPERATORS];
static TAKEN: AtomicUsize = AtomicUsize::new(LISTED);

macro_rules! operators {
    ($($number:literal $name:ident)*) => {
        const LISTED: usize = [$($number),*].len();
        $(#[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name(workspace: Handle, bytes: u64, executor: Handle, stream: Stream) -> Status {
            // SAFETY: the caller's arguments, for the function that it means to call.
            unsafe { hook(workspace, bytes, executor, stream, $number * ENTRIES) }
        })*
    };
}
include!(concat!(env!("OUT_DIR"), "/operators.rs"));

// Thunk number `operator * ENTRIES + entry` adds that number as a fifth argument.
macro_rules! thunks {
    ($($instruction:literal),*) => {
        global_asm!(
            ".pushsection .text.xsched_operator_thunks, \"ax\"",
            ".globl xsched_operator_thunks",
            ".hidden xsched_operator_thunks",
            ".balign {bytes}",
            "xsched_operator_thunks:",
            ".set .Lxsched_thunk, 0",
            ".rept {count}",
            $($instruction,)*
            ".balign {bytes}",
            ".set .Lxsched_thunk, .Lxsched_thunk + 1",
            ".endr",
            ".popsection",
            bytes = const THUNK_BYTES,
            count = const MOST_OPERATORS * ENTRIES,
            hook = sym hook,
        );
    };
}
#[cfg(target_arch = "x86_64")]
thunks!("endbr64", "mov r8d, offset .Lxsched_thunk", "jmp {hook}");
#[cfg(target_arch = "aarch64")]
thunks!("hint #34", "mov x4, #.Lxsched_thunk", "b {hook}");

unsafe extern "C" {
    safe static xsched_operator_thunks: [u8; 0];
}

#[inline(never)]
unsafe extern "C-unwind" fn hook(
    workspace: Handle,
    bytes: u64,
    executor: Handle,
    stream: Stream,
    thunk: usize,
) -> Status {
    let (number, entry) = (thunk / ENTRIES, thunk % ENTRIES);
    let symbol =
        SYMBOLS[number].get().or_else(|| contain(|| Some(make(number, NAMES.lines().nth(number)?)))?);
    let site = Site { target: symbol.map_or(0, |symbol| symbol.target(entry)), is_twin: false };
    if site.target == 0 {
        return Status::MISSING;
    }
    // SAFETY: the target is an operator, and gets the caller's arguments.
    unsafe {
        let real = std::mem::transmute::<usize, Operator>(site.target);
        let real = move || real(workspace, bytes, executor, stream);
        if is_spare() { real() } else { calls::compute(site, stream, &real) }
    }
}

fn make(number: usize, name: &str) -> &'static Symbol {
    SYMBOLS[number].get_or_init(|| {
        let name = &*format!("{name}\0").leak();
        let thunks = xsched_operator_thunks.as_ptr() as usize;
        let mut entries = std::array::from_fn(|entry| thunks + (number * ENTRIES + entry) * THUNK_BYTES);
        let export = || Library::containing(thunks)?.symbol(CStr::from_bytes_with_nul(name.as_bytes()).ok()?);
        entries[0] = (number < LISTED).then(export).flatten().unwrap_or(entries[0]);
        Box::leak(Box::new(Symbol::new(name, LIBRARY, entries.map(|entry| entry as *const ()))))
    })
}

/// The hook of an operator. An unlisted function counts as one if its `GetWorkspaceSize` function is loaded.
pub fn symbol(name: &CStr) -> Option<&'static Symbol> {
    const SIZE_SUFFIX: &str = "GetWorkspaceSize";
    let text = name.to_str().ok().filter(|text| !text.ends_with("WorkspaceSize"))?;
    if let Some(number) = NAMES.lines().position(|listed| listed == text) {
        return Some(make(number, text));
    } else if !text.starts_with("aclnn") {
        return None;
    }
    let known = SYMBOLS[LISTED..].iter().filter_map(OnceRef::get).find(|symbol| symbol.name == name);
    known.or_else(|| {
        let size_function = CString::new([text, SIZE_SUFFIX].concat()).ok()?;
        Library::loaded("").iter().find_map(|library| library.symbol(&size_function))?;
        let number = TAKEN.fetch_add(1, SeqCst);
        if number >= MOST_OPERATORS {
            let most = MOST_OPERATORS - LISTED;
            warn_once!(
                "{text} runs unscheduled: the program uses over {most} operators that xsched does not list"
            );
            return None;
        }
        Some(make(number, text))
    })
}
