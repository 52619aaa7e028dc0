//! What the machine's rules give to one user's jobs.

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
