//! Who holds how much of a device's memory, and who may have how much.

use std::fmt;

use super::job::{Job, JobId};
use super::requests::Request;
use super::size::{Bytes, Size};
use super::time::Nanos;

/// A job's limit and reserve with their ceilings. What they come to depends on the device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Allowance {
    pub memory: Option<Size>,
    pub reserve: Option<Size>,
    pub max_memory: Option<Size>,
    pub max_reserve: Option<Size>,
}

impl Allowance {
    /// On a device with `total` bytes.
    pub fn limit(&self, total: u64) -> Option<u64> {
        let limits = [self.memory, self.max_memory].into_iter().flatten();
        limits.filter(|size| *size != Size::WHOLE).map(|size| size.of(total)).min()
    }

    /// It is never over the limit.
    pub fn reserve(&self, total: u64) -> u64 {
        let bounds = [self.max_reserve.map(|size| size.of(total)), self.limit(total)];
        bounds.into_iter().flatten().fold(self.reserve.map_or(0, |size| size.of(total)), u64::min)
    }

    /// With what has been set. What root has set has no ceiling.
    pub fn with(self, by_user: &Request, by_root: &Request) -> Self {
        Self {
            memory: by_root.memory.or(by_user.memory).or(self.memory),
            reserve: by_root.reserve.or(by_user.reserve).or(self.reserve),
            max_memory: self.max_memory.filter(|_| by_root.memory.is_none()),
            max_reserve: self.max_reserve.filter(|_| by_root.reserve.is_none()),
        }
    }
}

/// A process's account on one device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Memory {
    pub held: u64,
    /// The most that its whole job has held of the device at once.
    pub peak: u64,
    /// The device's; zero if the process has not allocated there.
    pub total: u64,
    pub allowance: Allowance,
    /// When the reserve was last raised. Of reserves that cannot all be met, the older fills first.
    pub reserved_at: Nanos,
}

/// A job that holds or reserves memory of a device.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Holder {
    pub job: Job,
    pub held: u64,
    pub reserve: u64,
    pub reserved_at: Nanos,
}

impl Holder {
    /// What its reserve keeps from others beyond what it holds.
    pub fn unfilled(&self) -> u64 {
        self.reserve.saturating_sub(self.held)
    }

    /// Whether its reserve fills first.
    pub fn is_older_than(&self, other: &Self) -> bool {
        (self.reserved_at, self.job.id) < (other.reserved_at, other.job.id)
    }
}

/// One device at one moment. It displays as a list of who holds how much, and with `{:#}` as that of a full one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Census {
    pub total: u64,
    /// As the driver has it; `None` if that cannot tell.
    pub free: Option<u64>,
    /// The largest comes first.
    pub holders: Vec<Holder>,
}

impl Census {
    fn held(&self) -> u64 {
        self.holders.iter().map(|holder| holder.held).sum()
    }

    /// What outsiders and the driver itself hold.
    pub fn outside(&self) -> Option<u64> {
        Some(self.total.saturating_sub(self.free?).saturating_sub(self.held()))
    }

    /// What is free, or else what no member holds.
    pub fn unused(&self) -> u64 {
        self.free.unwrap_or(self.total.saturating_sub(self.held()))
    }

    /// How much of the job's reserve cannot be met now.
    pub fn missing(&self, job: JobId) -> u64 {
        let Some(own) = self.holders.iter().find(|holder| holder.job.id == job) else { return 0 };
        let kept = self.holders.iter().filter(|it| it.is_older_than(own)).map(Holder::unfilled).sum();
        own.unfilled().saturating_sub(self.unused().saturating_sub(kept))
    }

    /// The sentence for a job whose reserve cannot be met now.
    pub fn unmet_reserve(&self, job: JobId, device: &str) -> Option<String> {
        let own = self.holders.iter().find(|holder| holder.job.id == job)?;
        let missing = Some(self.missing(job)).filter(|it| *it > 0)?;
        let (reserve, missing, total) = (Bytes(own.reserve), Bytes(missing), Bytes(self.total));
        let outlook = if own.reserve > self.total {
            "is more than the device has, so no other job gets any more of it".into()
        } else {
            format!("lacks {missing} now, and fills as memory is freed")
        };
        Some(format!("the reserve of {reserve} on {device} {outlook}. Of {total}, {self}."))
    }
}

impl fmt::Display for Census {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const MOST_NAMED: usize = 6;
        let (named, others) = self.holders.split_at(self.holders.len().min(MOST_NAMED));
        for Holder { job, held, reserve, .. } in named {
            write!(f, "{} ({}) holds {}", job.name, job.id, Bytes(*held))?;
            if *reserve > 0 {
                write!(f, " and reserves {}", Bytes(*reserve))?;
            }
            f.write_str(", ")?;
        }
        if !others.is_empty() {
            let taken = others.iter().map(|holder| holder.held.max(holder.reserve)).sum();
            write!(f, "other jobs hold or reserve {}, ", Bytes(taken))?;
        }
        match self.outside().zip(self.free) {
            Some((outside, free)) => {
                write!(f, "outsiders and the driver hold {}, and {} is unused", Bytes(outside), Bytes(free))
            }
            None => match Bytes(self.unused()) {
                rest if f.alternate() && rest.0 > 2 << 30 => {
                    write!(f, "outsiders hold most of the other {rest}")
                }
                rest => write!(f, "{rest} is unused or held by outsiders"),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;

    #[test]
    fn the_least_of_a_value_and_its_ceiling_counts_unless_root_has_set_it() {
        let (half, four) = (Some(Size::Part(5000)), Some(Size::Bytes(4 * GIB)));
        let ruled = Allowance { memory: half, reserve: half, max_memory: four, max_reserve: None };
        assert_eq!([6, 16].map(|total| ruled.limit(total * GIB)), [Some(3 * GIB), Some(4 * GIB)]);
        assert_eq!(ruled.reserve(16 * GIB), 4 * GIB);
        let (nothing, lifted) =
            (Request::default(), Request { memory: Some(Size::WHOLE), ..Request::default() });
        assert_eq!(ruled.with(&lifted, &nothing).limit(16 * GIB), Some(4 * GIB));
        assert_eq!(ruled.with(&nothing, &lifted).limit(16 * GIB), None);
    }

    #[test]
    fn a_reserve_lacks_what_others_hold_and_what_older_reserves_keep() {
        let holder = |id, name: &str, held, reserve| Holder {
            job: Job { id: JobId(id), name: name.into(), user: 0 },
            held: held * GIB,
            reserve: reserve * GIB,
            reserved_at: id,
        };
        let holders = vec![holder(1, "train", 8, 0), holder(2, "old", 1, 5), holder(3, "new", 0, 4)];
        let census = Census { total: 16 * GIB, free: Some(5 * GIB), holders };
        assert_eq!(census.unmet_reserve(JobId(2), "GPU"), None);
        let vast = Census { holders: vec![holder(1, "vast", 0, 80)], ..census.clone() };
        assert!(vast.unmet_reserve(JobId(1), "GPU").unwrap().contains("is more than the device has"));
        assert_eq!(
            census.unmet_reserve(JobId(3), "GPU").unwrap(),
            "the reserve of 4 GiB on GPU lacks 3 GiB now, and fills as memory is freed. Of 16 GiB, \
             train (j000000000001) holds 8 GiB, old (j000000000002) holds 1 GiB and reserves 5 GiB, \
             new (j000000000003) holds 0 B and reserves 4 GiB, outsiders and the driver hold 2 GiB, and 5 GiB is unused."
        );
    }
}
