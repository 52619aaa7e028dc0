//! What a back end says of a command before it gives that to the driver.

use std::sync::Arc;

use super::link::Link;
use crate::backend::Marker;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    /// It takes the device's time.
    #[default]
    Compute,
    /// A copy between host and device on an engine of its own, which may overlap another process's kernels.
    Transfer,
    /// It only waits, and cannot take a gate. The two flags matter where commands finish out of order.
    Ordering { follows_all: bool, precedes_all: bool },
}

impl Kind {
    pub(super) fn follows_all(self) -> bool {
        matches!(self, Self::Ordering { follows_all: true, .. })
    }

    pub(super) fn precedes_all(self) -> bool {
        matches!(self, Self::Ordering { precedes_all: true, .. })
    }
}

#[derive(Default)]
pub struct Command {
    pub kind: Kind,
    /// What it waits for that only the program can bring about: user events, and the
    /// [latches](crate::Permit::latch) of other commands. Until those are done, it is not work.
    pub after: Vec<Arc<dyn Marker>>,
    /// What it waits for in other units.
    pub dependencies: Vec<Dependency>,
}

/// Work in another unit. While the next command of a queue waits for it, that queue is not ready,
/// and the other unit takes on its urgency.
#[derive(Clone)]
pub struct Dependency {
    pub link: &'static Link,
    pub marker: Arc<dyn Marker>,
}

impl From<Kind> for Command {
    #[inline]
    fn from(kind: Kind) -> Self {
        Self { kind, ..Self::default() }
    }
}
