//! Noticing that a member of another domain uses the same device.
//!
//! Domains have no file in common, and may not read each other's. But anyone may take a read lock on a file of `/proc`,
//! which hinders nobody. Each member locks bytes whose places stand for its device and its domain.

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;

use rustix::fs::{CWD, Mode, OFlags, fstat, openat, stat};
use rustix::io::fcntl_dupfd_cloexec;

use super::domain::Domain;
use super::file::{LOWEST_DESCRIPTOR, TableFile, record_lock};
use super::paths::Identity;
use super::shared::Table;
use crate::model::DeviceId;

const DOMAINS: u64 = 1 << 32;

pub struct Presence {
    /// The program may close it and reuse its number, so it is checked before each use, and never closed.
    file: &'static File,
    identity: Identity,
    /// The place of the domain's table in each circle, and the devices for which it is shown.
    place: u64,
    devices: Vec<DeviceId>,
    /// The circles in which it shows itself, and those in which it looks for others.
    shows_in: [u64; 2],
    looks_in: [u64; 2],
}

impl Presence {
    /// A default domain is compared with all others. Two that users have chosen are meant to be apart, unless they lie in
    /// one directory.
    pub fn new(domain: &Domain) -> Option<Self> {
        let file = openat(CWD, c"/proc/version", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()?;
        let file = &*Box::leak(Box::new(File::from(fcntl_dupfd_cloexec(file, LOWEST_DESCRIPTOR).ok()?)));
        let hash = |bytes: &[u8]| DeviceId::of(bytes).0;
        let all = stat(c"/dev/shm").map_or(0, |found| found.st_dev) << 1;
        let (defaults, neighbours) = (all | 1, hash(domain.meant.parent()?.as_os_str().as_bytes()));
        let (shows_in, looks_in) = if domain.is_a_default() {
            ([all, defaults], [all; 2])
        } else {
            ([all, neighbours], [defaults, neighbours])
        };
        Some(Self {
            file,
            identity: Identity::of(&fstat(file).ok()?),
            place: 0,
            devices: Vec::new(),
            shows_in,
            looks_in,
        })
    }

    fn lock(
        &self,
        command: i32,
        kind: i32,
        circle: u64,
        device: DeviceId,
        places: Range<u64>,
    ) -> Option<libc::flock> {
        let start = (DeviceId::of([circle, device.0].map(u64::to_ne_bytes).as_flattened()).0 >> 34) * DOMAINS;
        let is_usable = !places.is_empty() && TableFile::is_behind(self.file.as_raw_fd(), self.identity);
        is_usable.then(|| {
            record_lock(
                self.file,
                command,
                kind,
                (start + places.start) as usize..(start + places.end) as usize,
            )
        })?
    }

    /// Shows that a member of `table` uses `devices`. That lasts until the process ends, or closes a descriptor of the
    /// same file.
    pub fn show(&mut self, table: &Table, devices: Vec<DeviceId>) {
        let place = table.file.as_ref().map_or(0, |file| file.handle().1.hash() % DOMAINS);
        if (place, &devices) != (self.place, &self.devices) {
            self.lock_own(libc::F_UNLCK);
            (self.place, self.devices) = (place, devices);
            self.lock_own(libc::F_RDLCK);
        }
    }

    fn lock_own(&self, kind: i32) {
        for (device, circle) in
            self.devices.iter().flat_map(|device| self.shows_in.map(|circle| (*device, circle)))
        {
            self.lock(libc::F_SETLK, kind, circle, device, self.place..self.place + 1);
        }
    }

    /// The pid of a member of another domain that has used `device`; 0 if it has none in our namespace.
    pub fn stranger(&self, device: DeviceId) -> Option<u32> {
        let ranges = self
            .looks_in
            .into_iter()
            .flat_map(|circle| [(circle, 0..self.place), (circle, self.place + 1..DOMAINS)]);
        let mut found = ranges
            .filter_map(|(circle, places)| self.lock(libc::F_GETLK, libc::F_WRLCK, circle, device, places));
        found.find(|lock| i32::from(lock.l_type) != libc::F_UNLCK).map(|lock| lock.l_pid.max(0) as u32)
    }
}
