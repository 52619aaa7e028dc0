//! What a unit takes from its *kin*: the other units of its job and of its user on its device.
//!
//! No account is shared in the table. Each unit keeps a copy, to which it adds what it has had and what its kin say that
//! they have had. Where it cannot know that, because they have come or gone, the highest of their copies tells it.

use super::load::Total;
use crate::model::time::Nanos;
use crate::model::{Parties, Policy, Status, Tier};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Kin {
    /// For each tier: the highest virtual time in the unit's party there, and the greatest weight of those that are ready.
    pub virtual_time: [f64; 3],
    pub weight: [f64; 3],
    /// For each tier: the device time of those that are active, and their greatest weight.
    pub device_time: [Total; 3],
    pub active_weight: [f64; 3],
    /// The highest virtual time of the mates that wait for the unit to leave the short slice.
    pub waiting_mate: Option<f64>,
    /// How many other units of its job are active.
    pub active: u64,
    /// Of its job's units that have its cap: their device time, and the latest of their debts.
    pub capped_time: Total,
    pub cap_repaid_at: Nanos,
    /// How long its job's other units have run since they last added to that.
    pub uncharged: Nanos,
}

impl Kin {
    pub fn of(unit: &Status, all: &[Status], policy: Policy, now: Nanos) -> Self {
        let (mut kin, by_user) = (Self::default(), policy.divides_by_user());
        if !(by_user || unit.hints.has_mates || unit.has_siblings) {
            return kin;
        }
        let (parties, cap) = (Parties::of(unit, by_user), policy.cap(&unit.hints));
        let rank = |unit: &Status| {
            (!policy.has_one_rank()).then_some((unit.hints.priority, unit.hints.cpu_priority))
        };
        for other in all.iter().filter(|other| other.device == unit.device && other.id != unit.id) {
            let is_of_job = other.hints.job == unit.hints.job && unit.hints.job.0 != 0;
            kin.active += u64::from(is_of_job && other.is_active());
            if is_of_job && cap.is_some() && policy.cap(&other.hints) == cap {
                kin.cap_repaid_at = kin.cap_repaid_at.max(other.usage.cap_repaid_at);
                kin.capped_time.add(other, other.usage.device_time);
                kin.uncharged += other.unmeasured(now);
            }
            if !other.is_active() || other.hints.never_runs() || rank(other) != rank(unit) {
                continue;
            }
            let rivalry = parties.rivalry(Parties::of(other, by_user));
            for tier in 0..rivalry as usize {
                kin.virtual_time[tier] = kin.virtual_time[tier].max(other.usage.virtual_time[tier]);
                kin.device_time[tier].add(other, other.usage.device_time);
                kin.active_weight[tier] = kin.active_weight[tier].max(policy.weight(&other.hints));
                if other.is_ready(now) {
                    kin.weight[tier] = kin.weight[tier].max(policy.weight(&other.hints));
                }
            }
            let waits = other.is_ready(now)
                && !other.running
                && other.yields
                && !other.hints.is_sibling_of(&unit.hints);
            if rivalry == Tier::Unit && waits {
                let time = other.usage.virtual_time[Tier::Unit as usize];
                kin.waiting_mate = Some(kin.waiting_mate.map_or(time, |highest| highest.max(time)));
            }
        }
        kin
    }
}
