//! The agent: the thread that renews a process's leases, and acts on what other processes do.
//!
//! It never enters a user-space driver, so nothing that the program does there can stall it.

use super::decisions::{Decisions, warn_of_holds};
use super::device::Device;
use super::rules;
use super::scheduler::Scheduler;
use super::strangers::Strangers;
use super::swap::Swapper;
use crate::backend::Error;
use crate::decide::Counts;
use crate::model::time::{HEARTBEAT, MILLISECOND, Nanos, SECOND};
use crate::os::grace::Pending;
use crate::os::sync::lock;
use crate::os::{self, Stat, clock};
use crate::queue::Owner;

/// How often the agent checks the process's place in the table, and looks for dead members.
const CHORE_PERIOD: Nanos = 500 * MILLISECOND;
/// How long it sleeps once the process has been idle for as long.
const IDLE_PERIOD: Nanos = SECOND;

/// The thread's body. It outlasts scheduling for as long as others of ours could keep the process alive.
pub(super) fn run(scheduler: &'static Scheduler, first: &Device) {
    first.main.link.contain(|| serve(scheduler));
    while os::has_other_threads() && !scheduler.is_exiting() {
        clock::sleep(CHORE_PERIOD);
        end_if_deserted(scheduler);
    }
}

/// Ends a process that has no thread of the program's left, once its deferred commands have been launched.
pub(super) fn end_if_deserted(scheduler: &Scheduler) -> Option<Stat> {
    let is_launching = |device: &Device| {
        lock(&device.queues).active().any(|queue| queue.has_deferred() && !queue.link().never_runs())
    };
    os::end_if_deserted(|| scheduler.devices().any(is_launching))
}

fn serve(scheduler: &'static Scheduler) {
    let (mut chores_at, mut pending, mut has_news) = (0, Pending::default(), true);
    let mut strangers = Strangers::default();
    loop {
        // Outside the lock, for which a launch may be waiting.
        let has_chores = clock::now() >= chores_at;
        let stat = has_chores.then(|| end_if_deserted(scheduler)).flatten();
        let verdict = has_chores.then(|| rules::news(clock::now())).flatten();
        if has_chores && !scheduler.is_off() {
            strangers.look(scheduler);
        }
        let mut decisions = lock(&scheduler.decisions);
        if scheduler.is_off() {
            return decisions.leave(scheduler.is_exiting());
        }
        decisions.agent_wakes_at = 0;
        verdict.inspect(|&(terms, policy)| decisions.follow_rules(terms, policy));

        if has_chores || decisions.is_lost() {
            (chores_at, has_news) = (clock::now() + CHORE_PERIOD, true);
            if let Err(why) = do_chores(&mut decisions, stat) {
                drop(decisions);
                return scheduler.stand_down(format_args!("{why}"));
            }
        }
        let (is_busy, now) = (decisions.is_busy(), clock::now());
        if is_busy || Swapper::get().is_some_and(Swapper::has_waiters) {
            pending.look(now);
        }
        if has_news
            || decisions.is_cut_short
            || (!is_busy && now >= decisions.due)
            || decisions.devices.iter().any(|device| device.state.may_want_counts(now))
        {
            decisions.decide();
        } else if is_busy {
            decisions.renew();
        }
        decisions.keep_books(now);
        Swapper::get().filter(|_| !decisions.is_lost()).inspect(|swapper| swapper.answer(now));
        scheduler.history().inspect(|history| history.tend(&decisions, has_chores, now));
        if let Some(index) = decisions.devices.iter().position(|device| device.state.wants_counts(now)) {
            let device = decisions.devices[index].device;
            drop(decisions);
            read_counts(scheduler, device, index);
            has_news = false;
            continue;
        }

        // A process that has just been busy is likely to be so again, and should not have to wake the agent then.
        let is_warm = decisions.busy_at != 0 && now < decisions.busy_at + IDLE_PERIOD;
        let deadline = decisions.due.min(now + if is_warm { HEARTBEAT } else { IDLE_PERIOD });
        decisions.agent_wakes_at = deadline;
        let is_lost = decisions.is_lost();
        let Some((table, slot)) = decisions.membership.agent_slot() else { return };
        drop(decisions);
        if is_lost {
            // Something keeps writing over the table: do not spin against it.
            clock::sleep(10 * MILLISECOND);
        } else {
            has_news = table.slot(slot.into()).is_some_and(|slot| slot.wakeup.wait(deadline));
        }
    }
}

fn do_chores(decisions: &mut Decisions, stat: Option<Stat>) -> Result<(), String> {
    stat.inspect(|stat| decisions.steering.hints.cpu_priority = stat.cpu_priority);
    if decisions.is_lost() || !decisions.confirm_slots() {
        return decisions.reattach();
    }
    decisions.membership.sweep();
    decisions.membership.table.iter().for_each(|table| decisions.job.confirm(table));
    Ok(())
}

/// The control takes a third of a millisecond, for which no launch should wait. So the lock must be free.
fn read_counts(scheduler: &Scheduler, device: &Device, index: usize) {
    let interrupter = device.hardware.interrupter.as_deref();
    let switches = interrupter.map_or(Err(Error::Unsupported), |it| it.switches());
    let preemptions = interrupter.filter(|_| switches.is_ok()).and_then(|it| it.preemptions());
    let is_resident = interrupter.is_none_or(|it| it.was_resident());
    scheduler.decide_after(|decisions| {
        decisions.devices[index].counts = Some(Counts { switches: switches.ok(), preemptions, is_resident })
    });
    if let Some(why) =
        switches.err().filter(|_| lock(&scheduler.decisions).devices[index].state.lacks_counts())
    {
        warn_of_holds(why);
    }
}
