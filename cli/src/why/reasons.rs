//! The answer of `xsched why`: a pure function from the facts to sentences.

use sched_core::clock::SECOND;
use sched_core::model::duration::Shown;

use super::case::Case;
use super::{latency, memory, own, rivals, swap};
use crate::stats::{self, Value};

/// A line that names the job, and then one for each reason: what stops it before what slows it.
pub fn explain(case: &Case) -> Vec<String> {
    let Some(first) = case.members.first() else {
        let unused = "It has not used a device under xsched yet, or its processes there have ended. If it should have one, `xsched doctor` shows \
            whether its driver is found, and XSCHED_LOG=info what the library sees.";
        return [format!("{}:", case.title)]
            .into_iter()
            .chain(own::stopped(case))
            .chain(memory::reasons(case))
            .chain(case.rooms.iter().filter_map(|room| memory::kept(case, room)))
            .chain([unused.into()])
            .collect();
    };
    let found = |reasons: &[fn(&Case) -> Option<String>]| -> Vec<_> {
        reasons.iter().filter_map(|reason| reason(case)).collect()
    };
    let mut holds = found(&[own::stopped, own::paused, own::suspended, own::never_runs, own::capped]);
    holds.extend(swap::reasons(case));
    holds.extend(memory::reasons(case));
    holds.extend(latency::given(case));
    holds.extend(rivals::in_the_way(case));
    holds.extend(latency::of_others(case));
    holds.extend(found(&[rivals::among_themselves, rivals::low_level, rivals::outside]));
    if holds.is_empty() {
        holds.push("Nothing in xsched holds it.".into());
    }
    let remarks = found(&[
        own::in_grace,
        own::lapsed,
        own::parked,
        own::waits_for_other_device,
        own::dormant,
        own::idle,
        own::seldom_busy,
        own::without_effect,
        swap::hindered,
        swap::stock,
        steps,
    ]);
    let heading = format!("{} ({}), under the policy {}:", case.title, first.row.user, case.policy.name());
    [heading].into_iter().chain(holds).chain(latency::kept(case)).chain(remarks).collect()
}

/// Those of its slowest row.
fn steps(case: &Case) -> Option<String> {
    let timed = case.members.iter().filter_map(|it| Some((&it.row, it.row.steps.recent.as_ref()?)));
    let (row, recent) = timed.max_by_key(|(_, recent)| recent.p99)?;
    let (pid, loans) = (row.unit.pid, if row.lends() { " These times include what it lends." } else { "" });
    let whose =
        if case.members.len() == 1 { String::new() } else { format!(" in its slowest process, {pid},") };
    let times = match (recent.count, Shown(recent.p50), Shown(recent.p99)) {
        (1, only, _) => format!("Its last step{whose} took {only:#}"),
        (count, p50, p99) => {
            format!("Its last {count} steps{whose} took {p50:#} at the median and {p99:#} at p99")
        }
    };
    // A wait counts at once, and its step only when that ends.
    if let Some(since) = recent.waited.checked_sub(recent.total).filter(|since| *since >= SECOND) {
        return Some(format!("{times}. The present one has waited for at least {:#}.", Shown(since)));
    }
    Some(format!(
        "{times}, of which {} was waiting.{loans}",
        Value::Ratio(stats::ratio(recent.waited, recent.total))
    ))
}
