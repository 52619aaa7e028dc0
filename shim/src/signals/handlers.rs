//! The program's signal handlers. The kernel is given an *entry* of ours in place of each, and the program is told of
//! its own whenever it asks.
//!
//! An entry leads to one handler for good. So the kernel alone decides which handler is in force, as it does without us,
//! and an entry that leaks to the program can be called or put back like the handler itself.

use std::ffi::{c_int, c_void};
use std::mem;
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use libc::{
    SA_RESETHAND, SA_SIGINFO, SIG_DFL, SIG_ERR, SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGPROF, SIGQUIT, SIGTERM,
    SIGUSR1, SIGUSR2, SIGVTALRM, SIGXCPU, sighandler_t, siginfo_t,
};
use sched_core::os::{self, Details};

use super::sender::Sender;
use crate::interpose::Next;

/// The signals that begin a grace, and the others that may arrive at any moment and that can be
/// [postponed](os::postpone) without anyone noticing. Real-time signals would lose their order.
const SIGNALS: [c_int; 11] =
    [SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGALRM, SIGUSR1, SIGUSR2, SIGCHLD, SIGXCPU, SIGVTALRM, SIGPROF];
/// A runtime that sends itself one of the others may be stopping its threads, in any order. It must not wait for one
/// that is waiting, in our code, for a stopped one.
const ENDING: &[c_int] = SIGNALS.split_at(5).0;

/// Up to here a handler's value has a special meaning: `SIG_DFL`, `SIG_IGN` and `SIG_HOLD`.
const SPECIAL: sighandler_t = 2;

type Action = libc::sigaction;
type Entry = unsafe extern "C-unwind" fn(c_int, *mut siginfo_t, *mut c_void);

macro_rules! entries {
    ($($row:literal)*) => { [$(entries!(@row $row 0 1 2 3 4 5 6 7)),*] };
    (@row $row:literal $($column:literal)*) => { [$(entry::<{ $row * 8 + $column }> as Entry),*] };
}

static ENTRIES: &[Entry] = entries!(0 1 2 3 4 5 6 7).as_flattened();
/// What each entry leads to; zero while it is unused.
static HANDLERS: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; 64];
/// For each signal's number, whether `SA_SIGINFO` is our addition. We need it to know the sender.
static HAS_OUR_FLAG: [AtomicBool; 32] = [const { AtomicBool::new(false) }; 32];

unsafe extern "C-unwind" fn entry<const INDEX: usize>(
    signal: c_int,
    info: *mut siginfo_t,
    context: *mut c_void,
) {
    // SAFETY: the arguments are those for a handler, and one that takes just the first ignores the others.
    unsafe {
        if arrive(signal, info, context, INDEX) {
            mem::transmute::<usize, Entry>(HANDLERS[INDEX].load(SeqCst))(signal, info, context);
        }
    }
}

/// Says whether the program's handler is to run now.
#[inline(never)]
unsafe fn arrive(signal: c_int, info: *mut siginfo_t, context: *mut c_void, index: usize) -> bool {
    // The kernel passes two neighbours on the stack. A program that calls a leaked entry may pass neither.
    if info.addr() < 1 << 16 || !(1..4096).contains(&info.addr().abs_diff(context.addr())) {
        return true;
    }
    let details = info.cast::<Details>();
    // SAFETY: `info` is this call's own, and the details are its beginning.
    os::unnoticed(|| unsafe {
        let sender = Sender::of(&*info);
        if let Some(first) = (sender == Sender::Itself).then(|| os::take_postponed(signal)).flatten() {
            details.write(first);
            return true;
        }
        sender.note(signal);
        let is_postponed =
            (sender != Sender::Itself || ENDING.contains(&signal)) && os::postpone(signal, details.read());
        if let Some(mut action) = is_postponed.then(|| action_of(signal)).flatten()
            && action.sa_sigaction == SIG_DFL
            && action.sa_flags & SA_RESETHAND != 0
        {
            // It has yet to have its one call.
            action.sa_sigaction = ENTRIES[index] as usize;
            set_action(&sigaction::NEXT, signal, &action, null_mut());
        }
        !is_postponed
    })
}

/// The program's handler, if `address` is an entry.
fn behind(address: sighandler_t) -> Option<sighandler_t> {
    ENTRIES.iter().position(|entry| *entry as usize == address).map(|index| HANDLERS[index].load(SeqCst))
}

/// What to give the kernel for the program's `action`, if that is another.
fn with_entry(action: Action) -> Option<Action> {
    let handler = Some(action.sa_sigaction).filter(|handler| *handler > SPECIAL && *handler != SIG_ERR)?;
    let handler = behind(handler).unwrap_or(handler);
    let leads_there = |place: &AtomicUsize| {
        place.compare_exchange(0, handler, SeqCst, SeqCst).map_or_else(|it| it == handler, |_| true)
    };
    let entry = ENTRIES[HANDLERS.iter().position(leads_there)?] as usize;
    Some(Action { sa_sigaction: entry, sa_flags: action.sa_flags | SA_SIGINFO, ..action })
}

fn flag_of(signal: c_int) -> Option<&'static AtomicBool> {
    SIGNALS.contains(&signal).then(|| &HAS_OUR_FLAG[signal as usize])
}

/// # Safety
/// `next` must be a form of `sigaction`, and the arguments fit for that.
unsafe fn set_action(next: &Next, signal: c_int, new: *const Action, old: *mut Action) -> c_int {
    type Sigaction = unsafe extern "C" fn(c_int, *const Action, *mut Action) -> c_int;
    // SAFETY: the caller's promise.
    unsafe { mem::transmute::<usize, Sigaction>(next.address())(signal, new, old) }
}

fn action_of(signal: c_int) -> Option<Action> {
    // SAFETY: all zeros is a valid action, and this only asks.
    unsafe {
        let mut action = mem::zeroed();
        (set_action(&sigaction::NEXT, signal, null(), &mut action) == 0).then_some(action)
    }
}

/// # Safety
/// As for [`set_action`].
unsafe fn exchange(next: &Next, signal: c_int, new: *const Action, old: *mut Action) -> c_int {
    // SAFETY: the caller's promise. `new` is read before `old`, which may be the same, is written.
    unsafe {
        let Some(has_our_flag) = flag_of(signal) else { return set_action(next, signal, new, old) };
        let given = new.as_ref().copied();
        let ours = given.and_then(with_entry);
        let result = set_action(next, signal, ours.as_ref().map_or(new, std::ptr::from_ref), old);
        if result == 0 {
            let had_our_flag = match given {
                Some(given) => has_our_flag.swap(ours.is_some() && given.sa_flags & SA_SIGINFO == 0, SeqCst),
                None => has_our_flag.load(SeqCst),
            };
            // A handler that is for one call leaves its flags behind.
            if let Some(old) =
                old.as_mut().filter(|old| old.sa_sigaction == SIG_DFL || behind(old.sa_sigaction).is_some())
            {
                old.sa_sigaction = behind(old.sa_sigaction).unwrap_or(SIG_DFL);
                old.sa_flags &= !if had_our_flag { SA_SIGINFO } else { 0 };
            }
        }
        result
    }
}

/// Puts an entry in place of a handler that has been set past us.
fn adopt(signal: c_int) {
    let Some((has_our_flag, action)) = flag_of(signal).and_then(|flag| Some((flag, action_of(signal)?)))
    else {
        return;
    };
    if let Some(ours) = with_entry(action)
        .filter(|ours| (ours.sa_sigaction, ours.sa_flags) != (action.sa_sigaction, action.sa_flags))
    {
        let mut replaced = action;
        // SAFETY: both actions are valid, and lead to handlers that the program has set.
        unsafe {
            set_action(&sigaction::NEXT, signal, &ours, &mut replaced);
            has_our_flag.store(action.sa_flags & SA_SIGINFO == 0, SeqCst);
            // Another thread, or the one call of such a handler, has come in between.
            if replaced.sa_sigaction != action.sa_sigaction {
                exchange(&sigaction::NEXT, signal, &replaced, null_mut());
            }
        }
    }
}

pub fn adopt_all() {
    SIGNALS.into_iter().for_each(adopt);
}

/// The simple calls differ in their flags, which the C library knows best. So it sets the handler, and we step in after.
unsafe fn set_handler(next: &Next, signal: c_int, handler: sighandler_t) -> sighandler_t {
    type Signal = unsafe extern "C-unwind" fn(c_int, sighandler_t) -> sighandler_t;
    // SAFETY: the caller's arguments, for the function that it means to call.
    let old = unsafe { mem::transmute::<usize, Signal>(next.address())(signal, handler) };
    if old != SIG_ERR {
        os::unnoticed(|| adopt(signal));
    }
    behind(old).unwrap_or(old)
}

exports! {
    exchange fn sigaction | __sigaction(number: c_int, new: *const Action, old: *mut Action) -> c_int;
    set_handler fn signal | bsd_signal | ssignal | sysv_signal | __sysv_signal | sigset(
        number: c_int, handler: sighandler_t
    ) -> sighandler_t;
}
