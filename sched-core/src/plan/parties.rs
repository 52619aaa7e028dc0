//! Dividing time among equals tier by tier, so that no user or job gains by having more units.

use super::candidate::Candidate;
use crate::model::Tier;
use crate::model::time::Nanos;

/// The units of one user, of one job, or a single unit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Party {
    pub virtual_time: f64,
    pub weight: f64,
    pub is_ready: bool,
    /// Whether all of its ready units are.
    pub is_fresh: bool,
}

impl Party {
    /// `units` are sorted into their parties.
    fn of(units: &[&Candidate], tier: Tier, now: Nanos) -> Self {
        let is_ready = units.iter().any(|unit| unit.ready);
        let counting = || units.iter().filter(|unit| unit.ready == is_ready);
        let weight = counting().map(|unit| unit.weight).fold(0.0, f64::max);
        let measured =
            units.iter().map(|unit| unit.status.usage.virtual_time[tier as usize]).fold(0.0, f64::max);
        // Workers that run together split the time.
        let unmeasured = |job: &[&Candidate]| {
            let together =
                job.iter().filter(|unit| unit.ready && unit.status.hints.has_mates && !unit.status.yields);
            job.iter().map(|unit| unit.status.unmeasured(now) as f64).sum::<f64>()
                / together.count().max(1) as f64
        };
        let unmeasured: f64 =
            units.chunk_by(|a, b| a.parties.agree(b.parties, Tier::Job)).map(unmeasured).sum();
        let is_fresh = counting().all(|unit| unit.status.habit.is_fresh);
        Self { virtual_time: measured + unmeasured / weight, weight, is_ready, is_fresh }
    }
}

/// The parties of `equals` with which that of `own` competes on `tier`.
pub(crate) fn rivals<'a>(
    own: &Candidate,
    equals: impl Iterator<Item = &'a Candidate<'a>>,
    tier: Tier,
    now: Nanos,
) -> Vec<Party> {
    let mut units: Vec<_> = equals.filter(|other| own.parties.rivalry(other.parties) == tier).collect();
    units.sort_by_key(|unit| unit.parties);
    units.chunk_by(|a, b| a.parties.agree(b.parties, tier)).map(|party| Party::of(party, tier, now)).collect()
}

/// The units that take turns, as indices that are sorted into their parties.
pub(super) struct Division<'a, 'b> {
    equals: &'a [&'a Candidate<'b>],
    sorted: Vec<usize>,
}

impl<'a, 'b> Division<'a, 'b> {
    pub fn of(equals: &'a [&'a Candidate<'b>]) -> Self {
        let mut sorted: Vec<_> = (0..equals.len()).collect();
        sorted.sort_by_key(|index| equals[*index].parties);
        Self { equals, sorted }
    }

    fn parties<'c>(&'c self, units: &'c [usize], tier: Tier) -> impl Iterator<Item = &'c [usize]> + Clone {
        units.chunk_by(move |a, b| self.equals[*a].parties.agree(self.equals[*b].parties, tier))
    }

    /// Whether the units of a job have one turn together.
    fn run_together(&self, job: &[usize]) -> bool {
        job.windows(2).all(|pair| self.equals[pair[0]].runs_with(self.equals[pair[1]]))
    }

    /// The units that run whenever this one has the turn, itself too.
    pub fn company(&self, unit: usize) -> &[usize] {
        let job = self.parties(&self.sorted, Tier::Job).find(|job| job.contains(&unit)).unwrap_or_default();
        let place = job.iter().position(|index| *index == unit).unwrap_or(0);
        if self.run_together(job) { job } else { &job[place..=place] }
    }

    /// Each unit's part of `time`, negative for those that will still be ahead at its end. Of units that run together
    /// only one gets any: the `holder`, if it is among them.
    pub fn divide(&self, time: f64, holder: Option<usize>, now: Nanos) -> Vec<f64> {
        let mut parts = vec![0.0; self.equals.len()];
        self.descend(
            &self.sorted,
            &Tier::ALL,
            time,
            &mut |units, tier, time| {
                if tier == Tier::Unit && self.run_together(units) {
                    let first =
                        holder.filter(|holder| units.contains(holder)).or(units.iter().copied().min());
                    return units
                        .iter()
                        .map(|index| if Some(*index) == first { time } else { 0.0 })
                        .collect();
                }
                let party = |units: &[usize]| {
                    Party::of(&units.iter().map(|index| self.equals[*index]).collect::<Vec<_>>(), tier, now)
                };
                level_out(&self.parties(units, tier).map(party).collect::<Vec<_>>(), time)
            },
            &mut parts,
        );
        parts
    }

    /// Whether all would get the same if all were busy. The hardware can then do the dividing.
    pub fn is_even(&self) -> bool {
        let mut parts = vec![0.0; self.equals.len()];
        let count = |index: usize| f64::from(self.equals[index].status.count);
        self.descend(
            &self.sorted,
            &Tier::ALL,
            1.0,
            &mut |units, tier, time| {
                // Idle units that a snapshot has merged are jobs of one user.
                let weight = |index: &usize| {
                    self.equals[*index].weight * if tier == Tier::Job { count(*index) } else { 1.0 }
                };
                let weights =
                    self.parties(units, tier).map(|party| party.iter().map(weight).fold(0.0, f64::max));
                let sum: f64 = weights.clone().sum();
                weights.map(|weight| time * weight / sum).collect()
            },
            &mut parts,
        );
        let mut each = parts.iter().enumerate().map(|(index, part)| part / count(index));
        each.next().is_none_or(|first| each.all(|part| (part / first - 1.0).abs() < 1e-9))
    }

    /// Passes `time` down to `units`. `split` divides it among the parties of some units on a tier.
    fn descend(
        &self,
        units: &[usize],
        tiers: &[Tier],
        time: f64,
        split: &mut impl FnMut(&[usize], Tier, f64) -> Vec<f64>,
        parts: &mut [f64],
    ) {
        let Some((tier, lower)) = tiers.split_first().filter(|_| units.len() > 1 && time > 0.0) else {
            return units.iter().for_each(|index| parts[*index] = time);
        };
        if self.parties(units, *tier).nth(1).is_none() {
            return self.descend(units, lower, time, split, parts);
        }
        for (party, time) in self.parties(units, *tier).zip(split(units, *tier, time)) {
            self.descend(party, lower, time, split, parts);
        }
    }
}

/// Each party's part of `time`, which fills up the least served first, like water.
fn level_out(parties: &[Party], time: f64) -> Vec<f64> {
    let mut rising: Vec<_> = parties.iter().map(|party| (party.virtual_time, party.weight)).collect();
    rising.sort_by(|a, b| a.0.total_cmp(&b.0));
    // Levels count from the lowest, to keep them small.
    let (lowest, mut level, mut weights, mut volume) = (rising[0].0, f64::INFINITY, 0.0, time);
    for (reached, weight) in rising {
        if reached - lowest < level {
            (weights, volume) = (weights + weight, volume + weight * (reached - lowest));
            level = volume / weights;
        }
    }
    parties.iter().map(|party| party.weight * (level - (party.virtual_time - lowest))).collect()
}

/// See [`Division::is_even`].
pub(super) fn have_even_parts<'a, 'b: 'a>(units: impl Iterator<Item = &'a Candidate<'b>>) -> bool {
    Division::of(&units.collect::<Vec<_>>()).is_even()
}
