//! Seeing which signals the program takes, so that one that tells it to end begins its [grace](os::grace).
//!
//! We take no signal and change no mask. The exports neither allocate nor lock: they may run in a signal handler.

mod handlers;
mod sender;
mod waits;

use sched_core::os;

use crate::interpose::{Next, imports};

/// What the exports here lead to.
pub fn exports() -> impl Iterator<Item = &'static Next> {
    handlers::EXPORTS.iter().chain(waits::EXPORTS).copied()
}

/// To be called as the library is loaded. It looks up what a signal handler could not.
pub fn prepare() {
    os::prepare_to_postpone();
    exports().for_each(|next| _ = next.address());
    if sched_core::contain(|| imports::step_before_c_library(exports())) == Some(true) {
        handlers::adopt_all();
        // A library that is loaded later sets its handlers past us.
        os::grace::look_out_with(handlers::adopt_all);
    }
}
