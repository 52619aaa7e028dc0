//! The steps in which time is divided: among users, then among each one's jobs, then among each job's units.

use super::status::Status;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    User,
    Job,
    Unit,
}

impl Tier {
    pub const ALL: [Self; 3] = [Self::User, Self::Job, Self::Unit];
}

/// The *parties* that a unit belongs to, one on each [`Tier`]. Sorting by it brings the units of each party together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Parties([u64; 3]);

impl Parties {
    /// Unless time is divided `by_user`, all count as one user's. A queue with a share of its own counts as a job.
    pub fn of(unit: &Status, by_user: bool) -> Self {
        let hints = &unit.hints;
        let has_company = (hints.has_mates || unit.has_siblings) && !hints.has_own_share && hints.job.0 != 0;
        // No unit's id has the highest bit.
        let job = if has_company { hints.job.0 | 1 << 63 } else { unit.id };
        Self([if by_user { hints.user.into() } else { 0 }, job, unit.id])
    }

    /// The tier on which the two compete: the first on which they are of different parties.
    pub fn rivalry(self, other: Self) -> Tier {
        Tier::ALL
            .into_iter()
            .find(|tier| self.0[*tier as usize] != other.0[*tier as usize])
            .unwrap_or(Tier::Unit)
    }

    /// Whether both are of one party on `tier`.
    pub fn agree(self, other: Self, tier: Tier) -> bool {
        self.0[..=tier as usize] == other.0[..=tier as usize]
    }
}
