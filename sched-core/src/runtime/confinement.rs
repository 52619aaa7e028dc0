//! Staying in the domain through a change of root, namespaces or user.

use super::rules;
use super::scheduler::Scheduler;
use crate::os::{PerProcess, Stat, clock};
use crate::settings::{Settings, is_privileged};
use crate::table;

/// What a process is about to change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Confinement {
    Root,
    Namespaces,
    User,
}

/// Opens what the process will need, while it can still be reached.
///
/// Tools such as `unshare` and `setpriv` come here too, and a domain that they made might shut out the program
/// that they start. So it is made only before a new root, after which nobody could make it.
pub fn before_confinement(change: Confinement) {
    static COUNTS_FORKS: PerProcess<()> = PerProcess::new();
    let from_env = Settings::without_warnings();
    let settings = Scheduler::get().map_or(&from_env, Scheduler::settings);
    let &Settings { disable, is_shared, .. } = settings;
    if disable || is_privileged() {
        return;
    }
    // The clock reads its offset while there is a /proc, and again in each child.
    COUNTS_FORKS.get_or_init(|| _ = clock::now());
    if change == Confinement::Root {
        Stat::read();
    }
    // A member's settings have the rules' domain already, as it was when the member started.
    let of_the_rules = rules::keep(settings).filter(|_| Scheduler::get().is_none());
    let chosen = settings.domain.clone().or(of_the_rules);
    // Another user has another default domain.
    if is_shared && (change != Confinement::User || chosen.is_some()) {
        table::keep_open(chosen.as_deref(), change == Confinement::Root);
    }
}
