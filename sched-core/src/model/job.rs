//! Jobs: the processes that have one share, one cap and one allowance of memory, and are steered together.

use std::fmt;

use super::device::DeviceId;
use super::requests::Request;
use super::size::Size;

/// Names a job among all of a machine's. It has 48 bits, and is zero for no job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId(pub u64);

impl JobId {
    pub const BITS: u32 = 48;

    /// That of the processes of `user` that have the same `key`. It neither allocates nor locks.
    pub fn of(user: u32, key: &[u8]) -> Self {
        let mut both = [0; 12];
        both[..8].copy_from_slice(&DeviceId::of(key).0.to_le_bytes());
        both[8..].copy_from_slice(&user.to_le_bytes());
        // The hash alone hardly spreads its last bytes.
        Self((DeviceId::of(&both).0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - Self::BITS)).max(1))
    }

    /// Reads what [`fmt::Display`] writes, in any letter case.
    pub fn parse(text: &str) -> Option<Self> {
        let is_whole = |digits: &&str| digits.len() == 12 && digits.bytes().all(|c| c.is_ascii_hexdigit());
        u64::from_str_radix(text.strip_prefix(['j', 'J']).filter(is_whole)?, 16).ok().map(Self)
    }
}

/// It begins with a letter, so that nobody takes it for a pid.
impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "j{:012x}", self.0)
    }
}

/// The most bytes of a job's name that the table has room for.
pub const LONGEST_NAME: usize = 192;

/// A job as people know it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Job {
    pub id: JobId,
    /// Untrusted text.
    pub name: String,
    pub user: u32,
}

/// The settings of a job that a process has named when it started. It may have left any of them to its job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Named {
    pub share: Option<u8>,
    pub cap: Option<u8>,
    pub memory: Option<Size>,
    pub reserve: Option<Size>,
}

impl From<Request> for Named {
    fn from(Request { share, cap, memory, reserve, .. }: Request) -> Self {
        Self { share, cap, memory, reserve }
    }
}

impl From<Named> for Request {
    fn from(Named { share, cap, memory, reserve }: Named) -> Self {
        Self { share, cap, memory, reserve, ..Self::default() }
    }
}

impl Named {
    /// These, with what they leave open taken from `younger`.
    pub fn or(self, younger: Self) -> Self {
        Self {
            share: self.share.or(younger.share),
            cap: self.cap.or(younger.cap),
            memory: self.memory.or(younger.memory),
            reserve: self.reserve.or(younger.reserve),
        }
    }

    pub fn contradicts(self, other: Self) -> bool {
        self.or(other) != other.or(self)
    }
}
