//! What the machine's rules give to one user's jobs.

use std::fmt;

use super::requests::Request;

/// For each setting, `None` is no rule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Terms {
    /// What a process or job gets that names none.
    pub priority: Option<i32>,
    pub share: Option<u8>,
    pub cap: Option<u8>,
    /// The ceilings, which hold for the defaults too.
    pub max_priority: Option<i32>,
    pub max_share: Option<u8>,
    pub max_cap: Option<u8>,
}

/// A value that is over its ceiling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Excess {
    pub setting: &'static str,
    pub wanted: i32,
    pub ceiling: i32,
}

impl Terms {
    /// `request` under the ceilings, and what had to be lowered for that.
    pub fn lower(&self, request: Request) -> (Request, Vec<Excess>) {
        fn under<T: Ord + Copy + Into<i32>>(
            setting: &'static str,
            wanted: Option<T>,
            ceiling: Option<T>,
            excesses: &mut Vec<Excess>,
        ) -> Option<T> {
            let Some((wanted, ceiling)) = wanted.zip(ceiling).filter(|(wanted, ceiling)| wanted > ceiling)
            else {
                return wanted;
            };
            excesses.push(Excess { setting, wanted: wanted.into(), ceiling: ceiling.into() });
            Some(ceiling)
        }
        let mut excesses = Vec::new();
        let lowered = Request {
            priority: under("priority", request.priority, self.max_priority, &mut excesses),
            share: under("share", request.share, self.max_share, &mut excesses),
            cap: under("cap", request.cap, self.max_cap, &mut excesses),
            ..request
        };
        (lowered, excesses)
    }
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
