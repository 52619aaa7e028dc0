//! Inspecting libraries once the loader has bound them, and before their constructors run.
//!
//! The C library's start files make every library begin by calling `__gmon_start__`, if anyone defines it.
//! That happens at the program's start, where a preload's own constructor is the last, and in `dlopen`.
//! An allocator or the C library may not have been set up yet, so an ordinary library costs no allocation.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::routing::Routing;
use super::{deepbind, dlsym, warnings, weak};
use crate::interpose::objects::{self, Object};
use crate::interpose::{c_library, sanitizers};

/// [`Object::loads`] at the last look.
static SEEN: AtomicUsize = AtomicUsize::new(0);
static HAS_STARTED: AtomicBool = AtomicBool::new(false);

routed! {
    #[unsafe(no_mangle)]
    fn __gmon_start__ by announce
}

/// To be called as this library is loaded.
pub fn prepare() {
    // There may be no library with start files, not even this one.
    if SEEN.load(Relaxed) == 0 {
        announce(0);
    }
    sanitizers::hide_ourselves();
    HAS_STARTED.store(true, Relaxed);
    warnings::check_wrapper();
}

/// What the new objects need. They stay loaded: the program has started with them, or this thread is in `dlopen`.
#[derive(Default)]
struct Needs {
    probing: Vec<Object>,
    bound_past_us: Vec<Object>,
}

/// `None` if the new objects are another thread's, which may not have bound them yet.
fn look(seen: usize, caller: usize) -> Option<Needs> {
    let loads = objects::find(|_| true).map(|program| program.loads).filter(|loads| *loads != seen)?;
    let mut count = 0_usize;
    objects::for_each(|_| count += 1);
    // Loads that failed count too, so some of these may be old.
    let first = count.saturating_sub(loads - seen);
    let for_new = |visit: &mut dyn FnMut(Object)| {
        let mut numbers = 0..;
        objects::for_each(|object| {
            if numbers.next() >= Some(first) {
                visit(object);
            }
        });
    };
    let is_start = seen == 0;
    let mut is_callers = is_start;
    for_new(&mut |object| is_callers |= object.holds(caller));
    is_callers.then(|| {
        SEEN.store(loads, Relaxed);
        // What a program starts with searches us first.
        let ours = (!is_start).then(c_library::before_us).flatten().and_then(|_| objects::here());
        let mut needs = Needs::default();
        for_new(&mut |object| {
            needs.probing.extend(Some(object).filter(weak::has_probes));
            if let Some(ours) = ours {
                needs.bound_past_us.extend(Some(object).filter(|it| deepbind::may_bind_past_us(it, ours)));
                warnings::note_opened(&object);
            }
        });
        needs
    })
}

extern "C" fn announce(caller: usize) -> Routing {
    dlsym::prepare_for_wrappers();
    if let Some(Needs { probing, bound_past_us }) =
        objects::frozen(|| look(SEEN.load(Relaxed), caller)).flatten()
    {
        if !probing.is_empty() || !bound_past_us.is_empty() {
            sched_core::contain(|| {
                probing.into_iter().for_each(weak::clear_unbacked_probes);
                bound_past_us.into_iter().for_each(deepbind::bind_to_us);
            });
        }
        if HAS_STARTED.load(Relaxed) {
            warnings::check_wrapper();
        }
    }
    Routing::answer(0)
}
