//! The kernel objects that the driver has made in this process, and which of them belong to which GPU.
//!
//! ```text
//! client - device - subdevice - GPU instance - compute instance
//!                 \ group - channel - compute
//! ```
//!
//! A context has one group for kernels and several for copies. It is left alone until it is used, since one that is
//! stopped while it is being made never gets ready. Then it is *adopted*.

use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, MutexGuard};

use sched_core::backend::Error;
use sched_core::model::DeviceId;
use sched_core::os::PerProcess;
use sched_core::sync::lock;

use super::client::{Client, Uuid};
use super::gpu::Gpu;
use super::group::{Candidate, Group};
use super::release::Release;
use super::requests::{Change, Class, Object};

/// Held during our controls, so that no handle is freed under one. Taken after the scheduler's lock.
pub fn objects() -> MutexGuard<'static, Objects> {
    static OBJECTS: PerProcess<Mutex<Objects>> = PerProcess::new();
    lock(OBJECTS.get_or_init(Mutex::default))
}

#[derive(Default)]
pub struct Objects {
    descriptors: Vec<c_int>,
    all: Vec<Object>,
    candidates: Vec<Candidate>,
    groups: Vec<Group>,
    gpus: Vec<&'static Gpu>,
    /// The GPUs that have looked at the candidates since those last changed.
    served: Vec<DeviceId>,
    /// Whether a client has been freed with contexts in it.
    has_checkpointed: bool,
}

impl Objects {
    pub fn gpu(&mut self, id: DeviceId) -> &'static Gpu {
        self.gpus.iter().copied().find(|gpu| gpu.id == id).unwrap_or_else(|| {
            let gpu = &*Box::leak(Box::new(Gpu::new(id)));
            self.gpus.push(gpu);
            gpu
        })
    }

    pub fn is_control(&self, descriptor: c_int) -> bool {
        self.descriptors.contains(&descriptor)
    }

    pub fn note(&mut self, descriptor: c_int, change: Change) {
        if !self.is_control(descriptor) {
            self.descriptors.push(descriptor);
        }
        match change {
            Change::Made(object @ Object { client, parent, handle, class }) => {
                self.all.retain(|old| (old.client, old.handle) != (client, handle));
                self.all.push(object);
                if let Some(group) = self.group(client, parent).filter(|_| class == Class::Channel) {
                    group.add_channel(handle);
                }
            }
            // Of a new context's groups, the driver sets the slice of just the one for kernels.
            Change::Sliced { client, group, micros } => {
                self.group(client, group).into_iter().for_each(|group| group.note_slice(micros));
                self.note_compute_group(Client { descriptor, handle: client }, group, Some(micros));
            }
            // It sets none when it restores a context from a checkpoint.
            Change::Scheduled { client, group } => {
                let computes = |channel| self.children(client, channel, Class::Compute).next().is_some();
                if self.children(client, group, Class::Channel).any(computes) {
                    self.note_compute_group(Client { descriptor, handle: client }, group, None);
                }
            }
        }
    }

    fn note_compute_group(&mut self, client: Client, handle: u32, slice_us: Option<u64>) {
        let is_it = |old: &&mut Candidate| (old.client.handle, old.handle) == (client.handle, handle);
        if let Some(known) = self.candidates.iter_mut().find(is_it) {
            known.slice_us = slice_us.or(known.slice_us);
        } else if self.group(client.handle, handle).is_none() {
            self.candidates.push(Candidate { client, handle, slice_us });
        }
        self.served.clear();
    }

    fn group(&mut self, client: u32, handle: u32) -> Option<&mut Group> {
        self.groups.iter_mut().find(|group| (group.client.handle, group.handle()) == (client, handle))
    }

    fn find(&self, client: u32, handle: u32) -> Option<Object> {
        self.all.iter().copied().find(|object| (object.client, object.handle) == (client, handle))
    }

    fn children(&self, client: u32, parent: u32, class: Class) -> impl Iterator<Item = u32> {
        let is_child =
            move |object: &&Object| (object.client, object.parent, object.class) == (client, parent, class);
        self.all.iter().filter(is_child).map(|object| object.handle)
    }

    /// The device that an object is, or is a subdevice of.
    pub fn device_above(&self, client: u32, handle: u32) -> Option<u32> {
        match self.find(client, handle)? {
            Object { class: Class::Device, .. } => Some(handle),
            Object { class: Class::Subdevice, parent, .. } => Some(parent),
            _ => None,
        }
    }

    /// The client and the handle of a group's device.
    fn device_of(&self, client: Client, group: u32) -> Option<(u32, u32)> {
        self.find(client.handle, group).filter(|it| it.class == Class::Group).map(|it| (it.client, it.parent))
    }

    /// To be called before the object is freed, with all that is under it. Says whether an adopted group goes too.
    pub fn forget(&mut self, client: u32, handle: u32) -> bool {
        let is_client = handle == client;
        if !is_client && self.find(client, handle).is_none() {
            return false;
        }
        let mut clients =
            self.candidates.iter().map(|it| it.client).chain(self.groups.iter().map(|it| it.client));
        self.has_checkpointed |= is_client && clients.any(|it| it.handle == client);
        let mut gone = vec![handle];
        // Parents are made before their children.
        self.all.retain(|object| {
            let goes = object.client == client && (object.handle == handle || gone.contains(&object.parent));
            gone.extend(goes.then_some(object.handle));
            !goes
        });
        self.candidates.retain(|it| it.client.handle != client || !(is_client || gone.contains(&it.handle)));
        let ended =
            self.groups.extract_if(.., |group| group.client.handle == client && !group.outlives(&gone));
        ended.inspect(|group| _ = group.gpu.contexts.fetch_sub(1, SeqCst)).count() > 0
    }

    /// Adopts the contexts that have been made on `gpu`, which is the `card` or a MIG instance of it.
    pub fn adopt(&mut self, gpu: &'static Gpu, card: Uuid) -> Result<(), Error> {
        if self.served.contains(&gpu.id) {
            return Ok(());
        }
        self.served.push(gpu.id);
        let mut on_card = Vec::new();
        for candidate in self.candidates.iter().filter(|candidate| !self.draws(candidate)) {
            let release = Release::of(candidate.client)?;
            if let Some(place) = self.place(candidate)?.filter(|place| place.card == card || place.is(gpu)) {
                on_card.push((*candidate, release, place));
            }
        }

        // Where an instance does not tell its UUID, it is still known if the process uses no other on the card.
        let adopted = self.groups.iter().filter(|group| group.gpu.card.get() == Some(&card));
        let mut devices = (adopted.filter_map(|group| self.device_of(group.client, group.handle())))
            .chain(on_card.iter().map(|(.., place)| place.device));
        let is_sole = devices.next().is_some_and(|first| devices.all(|device| device == first));

        for (candidate @ Candidate { client, handle, .. }, release, place) in on_card {
            if !place.is(gpu) && place.instance.is_none() && !is_sole {
                return Err(Error::Unsupported);
            }
            let channels: Vec<_> = self.children(client.handle, handle, Class::Channel).collect();
            if !(place.is(gpu) || is_sole) || channels.is_empty() {
                continue;
            }
            // The driver makes a new context preemptible as one of its last steps. Release 580 leaves that step out
            // when it restores one.
            if candidate.slice_us.is_some() || client.is_preemptible(place.subdevice, channels[0]) {
                let group = Group::new(gpu, candidate, release, place.subdevice, channels)?;
                self.candidates.retain(|it| (it.client.handle, it.handle) != (client.handle, handle));
                self.groups.push(group);
                gpu.contexts.fetch_add(1, SeqCst);
            } else if self.has_checkpointed {
                return Err(Error::NotPreemptible);
            }
        }
        self.find_copiers(gpu);
        Ok(())
    }

    /// Whether a group is Vulkan's or OpenGL's, whose channels can run kernels too.
    fn draws(&self, candidate: &Candidate) -> bool {
        candidate.slice_us.is_none()
            && self.all.iter().any(|it| (it.client, it.class) == (candidate.client.handle, Class::Graphics))
    }

    /// `None` if we have not seen the group or its device made.
    fn place(&self, &Candidate { client, handle, .. }: &Candidate) -> Result<Option<Place>, Error> {
        let child = |parent, class| self.children(client.handle, parent, class).next();
        let Some(device) = self.device_of(client, handle) else { return Ok(None) };
        let Some(subdevice) = child(device.1, Class::Subdevice) else { return Ok(None) };
        let instance = child(subdevice, Class::GpuInstance).and_then(|it| child(it, Class::ComputeInstance));
        let instance = instance.and_then(|instance| client.instance_uuid(instance).ok());
        Ok(Some(Place { device, subdevice, card: client.card_uuid(subdevice)?, instance }))
    }

    /// Nothing says which context another group belongs to, but only a process's sole context on a GPU is given slices.
    fn find_copiers(&mut self, gpu: &Gpu) {
        let mut groups = self.groups.iter().enumerate().filter(|(_, group)| ptr::eq(group.gpu, gpu));
        let (Some((index, group)), None) = (groups.next(), groups.next()) else { return };
        let Some((client, device)) = self.device_of(group.client, group.handle()) else { return };
        let is_new_copier = |handle: &u32| {
            *handle != group.handle()
                && !group.has_copier(*handle)
                && self.candidates.iter().all(|it| (it.client.handle, it.handle) != (client, *handle))
        };
        let copiers: Vec<_> = self.children(client, device, Class::Group).filter(is_new_copier).collect();
        copiers.into_iter().for_each(|handle| self.groups[index].add_copier(handle));
    }

    pub fn groups_of(&mut self, gpu: &Gpu) -> impl Iterator<Item = &mut Group> {
        self.groups.iter_mut().filter(|group| ptr::eq(group.gpu, gpu))
    }
}

/// Where a group runs.
struct Place {
    /// Its client and its handle. Each MIG instance has a device of its own.
    device: (u32, u32),
    subdevice: u32,
    card: Uuid,
    instance: Option<Uuid>,
}

impl Place {
    fn is(&self, gpu: &Gpu) -> bool {
        self.instance.iter().chain([&self.card]).any(|uuid| DeviceId::of(uuid) == gpu.id)
    }
}
