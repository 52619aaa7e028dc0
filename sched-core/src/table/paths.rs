//! What paths mean to a thread, which `chroot`, `pivot_root` and a new mount namespace change.

use std::path::{Path, PathBuf};

use rustix::fs::{Stat, stat};

use crate::model::DeviceId;

/// A file's device and inode.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Identity(u64, u64);

impl Identity {
    pub fn of(found: &Stat) -> Self {
        Self(found.st_dev, found.st_ino)
    }

    pub fn at(path: impl rustix::path::Arg) -> Option<Self> {
        stat(path).ok().as_ref().map(Self::of)
    }

    pub fn hash(self) -> u64 {
        DeviceId::of([self.0, self.1].map(u64::to_ne_bytes).as_flattened()).0
    }

    pub fn is_on_the_file_system_of(self, other: Self) -> bool {
        self.0 == other.0
    }
}

/// A thread's root directory and mount namespace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Root {
    pub directory: Option<Identity>,
    mounts: Option<Identity>,
}

impl Root {
    pub fn now() -> Self {
        Self { directory: Identity::at(c"/"), mounts: Identity::at(c"/proc/thread-self/ns/mnt") }
    }
}

/// A directory, or the nearest one above it that exists.
pub struct Ancestor {
    pub path: PathBuf,
    pub identity: Identity,
}

impl Ancestor {
    pub fn of(directory: &Path) -> Option<Self> {
        directory.ancestors().find_map(|path| Some(Self { identity: Identity::at(path)?, path: path.into() }))
    }
}
