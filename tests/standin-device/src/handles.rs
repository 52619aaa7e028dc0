//! Objects by handle. As with the real driver's addresses, a freed handle is soon given out again.

use std::collections::BTreeMap;

use crate::machine::violation;
use crate::status::{Error, Result};

pub type Handle = usize;

const SPACING: usize = 64;

pub struct Handles<T> {
    kind: &'static str,
    first: Handle,
    last_issued: Handle,
    pub live: BTreeMap<Handle, T>,
}

impl<T> Handles<T> {
    pub const fn new(kind: &'static str, first: Handle) -> Self {
        Self { kind, first, last_issued: 0, live: BTreeMap::new() }
    }

    pub fn insert(&mut self, object: T) -> Handle {
        let handle = (self.first..).step_by(SPACING).find(|handle| !self.live.contains_key(handle)).unwrap();
        self.last_issued = self.last_issued.max(handle);
        self.live.insert(handle, object);
        handle
    }

    pub fn get(&mut self, handle: Handle) -> Result<&mut T> {
        self.live.get_mut(&handle).ok_or_else(|| {
            if (self.first..=self.last_issued).contains(&handle) {
                violation(&format!("a destroyed {} was used", self.kind));
            }
            Error::InvalidHandle
        })
    }

    pub fn remove(&mut self, handle: Handle) -> Result<T> {
        self.get(handle)?;
        Ok(self.live.remove(&handle).unwrap())
    }
}
