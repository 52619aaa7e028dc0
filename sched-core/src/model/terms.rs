//! What the machine's rules give to one user's jobs.

use std::fmt;

use super::memory::Allowance;
use super::requests::Request;
use super::size::Size;

/// For each setting, `None` is no rule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Terms {
    /// What a process or job gets that names none.
    pub priority: Option<i32>,
    pub share: Option<u8>,
    pub cap: Option<u8>,
    pub memory: Option<Size>,
    /// The ceilings, which hold for the defaults too.
    pub max_priority: Option<i32>,
    pub max_share: Option<u8>,
    pub max_cap: Option<u8>,
    pub max_memory: Option<Size>,
    pub max_reserve: Option<Size>,
}

/// A value that is over its ceiling.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Excess {
    pub setting: &'static str,
    pub wanted: String,
    pub ceiling: String,
}

impl Terms {
    /// `request` under the ceilings, and what had to be lowered for that. Bytes and a percentage are left for the
    /// [`Allowance`] to compare.
    pub fn lower(&self, request: Request) -> (Request, Vec<Excess>) {
        let mut excesses = Vec::new();
        let is_more = |wanted: &Size, ceiling: &Size| wanted.exceeds(*ceiling) == Some(true);
        let lowered = Request {
            priority: under("priority", request.priority, self.max_priority, i32::gt, &mut excesses),
            share: under("share", request.share, self.max_share, u8::gt, &mut excesses),
            cap: under("cap", request.cap, self.max_cap, u8::gt, &mut excesses),
            memory: under("memory", request.memory, self.max_memory, is_more, &mut excesses),
            reserve: under("reserve", request.reserve, self.max_reserve, is_more, &mut excesses),
            ..request
        };
        (lowered, excesses)
    }

    /// That of a job that names nothing.
    pub fn allowance(&self) -> Allowance {
        let Self { memory, max_memory, max_reserve, .. } = *self;
        Allowance { memory, reserve: None, max_memory, max_reserve }
    }
}

impl Allowance {
    /// The ceilings that only a device's `total` shows to be passed.
    pub fn excesses(&self, total: u64) -> impl Iterator<Item = Excess> {
        let pairs =
            [("memory", self.memory.zip(self.max_memory)), ("reserve", self.reserve.zip(self.max_reserve))];
        pairs.into_iter().filter_map(move |(setting, pair)| {
            let (wanted, ceiling) = pair?;
            (wanted.exceeds(ceiling).is_none() && wanted.of(total) > ceiling.of(total)).then(|| Excess {
                setting,
                wanted: wanted.to_string(),
                ceiling: ceiling.to_string(),
            })
        })
    }
}

fn under<T: Copy + fmt::Display>(
    setting: &'static str,
    wanted: Option<T>,
    ceiling: Option<T>,
    is_more: impl Fn(&T, &T) -> bool,
    excesses: &mut Vec<Excess>,
) -> Option<T> {
    let Some((wanted, ceiling)) = wanted.zip(ceiling).filter(|(wanted, ceiling)| is_more(wanted, ceiling))
    else {
        return wanted;
    };
    excesses.push(Excess { setting, wanted: wanted.to_string(), ceiling: ceiling.to_string() });
    Some(ceiling)
}

impl fmt::Display for Excess {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { setting, wanted, ceiling } = self;
        write!(
            f,
            "{setting} {wanted} is over the max_{setting} of {ceiling} that the machine's rules give this user. Using {ceiling}."
        )
    }
}
