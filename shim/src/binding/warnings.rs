//! One warning for when a program reaches a driver in a way that we cannot follow.

use std::ffi::CStr;
use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use sched_core::Scheduler;
use sched_core::settings::Settings;

use super::wrappers;
use crate::interpose::c_library::{self, Link, List};
use crate::interpose::dynamic::DT_DEBUG;
use crate::interpose::objects::{self, Object};
use crate::interpose::vendor::Vendor;
use crate::interpose::{is_spare, start_logging};

static HAS_WARNED: AtomicBool = AtomicBool::new(false);
static HAS_OPENED_A_DRIVER: AtomicBool = AtomicBool::new(false);

/// A program that has opened a driver has surely looked something up in it. If we saw no lookup, a wrapper took it.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = {
    extern "C" fn at_exit() {
        if HAS_OPENED_A_DRIVER.load(Relaxed)
            && Scheduler::get().is_none()
            && let Some(wrapper) = wrappers::silent()
        {
            warn_of_wrapper(wrapper, "has passed no lookup on to xsched");
        }
    }
    at_exit
};

pub fn note_opened(object: &Object) {
    if Vendor::of_file(object.name()).is_some() {
        HAS_OPENED_A_DRIVER.store(true, Relaxed);
    }
}

fn warn_of_wrapper(wrapper: &Link, what: &str) {
    warn(format_args!(
        "this process may run unscheduled: {} wraps dlsym, and {what}. Put libxsched.so first in LD_PRELOAD",
        wrapper.name().escape_ascii()
    ));
}

fn warn(what: fmt::Arguments) {
    sched_core::contain(|| {
        if !HAS_WARNED.swap(true, Relaxed) && !Settings::is_disabled() && !is_spare() {
            start_logging();
            log::warn!("{what}");
        }
    });
}

pub fn bound_deeply(library: Object, function: &CStr) {
    warn(format_args!(
        "{:?} runs unscheduled: RTLD_DEEPBIND has bound it straight to a driver's {function:?}, \
         and several libraries define that",
        library.file()
    ));
}

pub fn check_wrapper() {
    if let Some(wrapper) = wrappers::unfollowed()
        && objects::find(|object| Vendor::of_file(object.name()).is_some()).is_some()
    {
        warn_of_wrapper(wrapper, "the system does not let xsched follow it");
    }
}

/// Looks for a driver that `dlmopen` has loaded. With one namespace this neither allocates nor locks.
pub fn check_namespaces() {
    // The program may have a copy of `_r_debug`, which is not kept up to date.
    let first = c_library::links().next().and_then(|program| program.dynamic().value(DT_DEBUG));
    let first = first.unwrap_or(0) as *const List;
    // SAFETY: the loader has stored the address of its list there, or nothing.
    if HAS_WARNED.load(Relaxed) || first.is_null() || unsafe { (*first).version } < 2 {
        return;
    }
    // SAFETY: in this version each list has a next one, and they do not change during a visit.
    let driver = objects::frozen(|| unsafe {
        let others = std::iter::successors((*first).next.as_ref(), |list| list.next.as_ref());
        others.flat_map(|list| Link::onwards(list.first)).find_map(|link| Vendor::of_file(link.name()))
    });
    if let Some(Vendor { stem, .. }) = driver.flatten() {
        warn(format_args!(
            "work given to {stem} runs unscheduled: dlmopen has loaded it where no preload reaches. \
             Open it with dlopen"
        ));
    }
}
