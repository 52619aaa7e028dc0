//! The kernel objects that the driver has made in this process, and the state of its compute groups.

use std::ffi::c_int;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use sched_core::backend::{Error, Slice};

use super::abi::{Allocation, Class, Client, Free};
use super::{Gpu, Uuid};

/// A longer one does no better, and costs other programs more.
const LONG_SLICE_US: u64 = 50_000;
/// An urgent request waits out what is left of this. A shorter one gains nothing more.
const SHORT_SLICE_US: u64 = 16;
/// The same for copies, which may share their engine with those of other units that yield.
const SHORT_COPY_SLICE_US: u64 = 64;

#[derive(Default)]
pub struct Objects {
    descriptors: Vec<c_int>,
    all: Vec<Allocation>,
    groups: Vec<Group>,
    gpus: Vec<&'static Gpu>,
}

/// The channel group in which a context's kernels run.
pub struct Group {
    client: Client,
    handle: u32,
    subdevice: u32,
    channels: Vec<u32>,
    stock_us: u64,
    slice: Slice,
    stopped: bool,
    /// The context's other groups, in which its copies run, with their stock slices.
    copiers: Vec<(u32, u64)>,
    /// Set once it has been adopted.
    gpu: Option<&'static Gpu>,
}

impl Objects {
    pub fn is_control(&self, descriptor: c_int) -> bool {
        self.descriptors.contains(&descriptor)
    }

    pub fn note(&mut self, descriptor: c_int, object: Allocation) {
        if !self.is_control(descriptor) {
            self.descriptors.push(descriptor);
        }
        self.all.retain(|old| (old.client, old.handle) != (object.client, object.handle));
        self.all.push(object);
        if let Some(group) =
            self.group(object.client, object.parent).filter(|_| object.class == Class::Channel)
        {
            group.channels.push(object.handle);
        }
    }

    fn group(&mut self, client: u32, handle: u32) -> Option<&mut Group> {
        self.groups.iter_mut().find(|group| (group.client.handle, group.handle) == (client, handle))
    }

    fn find(&self, client: u32, handle: u32) -> Option<&Allocation> {
        self.all.iter().find(|object| (object.client, object.handle) == (client, handle))
    }

    fn children(&self, client: u32, parent: u32, class: Class) -> impl Iterator<Item = u32> {
        let is_child = move |object: &&Allocation| {
            (object.client, object.parent, object.class) == (client, parent, class)
        };
        self.all.iter().filter(is_child).map(|object| object.handle)
    }

    /// Of a context's groups, the driver sets the slice of just the one for kernels.
    pub fn note_compute_group(&mut self, descriptor: c_int, client: u32, handle: u32, stock_us: u64) {
        if let Some(group) = self.group(client, handle) {
            (group.stock_us, group.slice) = (stock_us, Slice::Stock);
            return;
        }
        let device = self
            .find(client, handle)
            .filter(|object| object.class == Class::Group)
            .map(|object| object.parent);
        let Some(subdevice) =
            device.and_then(|device| self.children(client, device, Class::Subdevice).next())
        else {
            return;
        };
        let channels = self.children(client, handle, Class::Channel).collect();
        let client = Client { descriptor, handle: client };
        self.groups.push(Group {
            client,
            handle,
            subdevice,
            channels,
            stock_us,
            slice: Slice::Stock,
            stopped: false,
            copiers: Vec::new(),
            gpu: None,
        });
    }

    /// To be called before the object is freed, with all that is under it.
    pub fn forget(&mut self, &Free { client, handle, .. }: &Free) {
        if handle != client && self.find(client, handle).is_none() {
            return;
        }
        for group in self.groups.iter_mut().filter(|group| group.client.handle == client) {
            group.copiers.retain(|(copier, _)| *copier != handle);
        }
        let mut gone = vec![handle];
        // Parents are made before their children.
        self.all.retain(|object| {
            let goes = object.client == client && (object.handle == handle || gone.contains(&object.parent));
            gone.extend(goes.then_some(object.handle));
            !goes
        });
        // A group that loses a channel is on its way out.
        let is_affected = |group: &mut Group| {
            group.client.handle == client
                && [group.handle, group.subdevice]
                    .iter()
                    .chain(&group.channels)
                    .any(|part| gone.contains(part))
        };
        for mut group in self.groups.extract_if(.., is_affected) {
            let _ = (group.set_slice(Slice::Stock), group.set_stopped(false));
            group.gpu.inspect(|gpu| _ = gpu.contexts.fetch_sub(1, SeqCst));
        }
    }

    pub fn adopt(&mut self, uuid: Uuid) -> Option<&'static Gpu> {
        let is_new = |group: &&mut Group| group.gpu.is_none() && !group.channels.is_empty();
        let mut adopted = None;
        for group in self.groups.iter_mut().filter(is_new) {
            match group
                .client
                .uuid(group.subdevice)
                .and_then(|found| Ok((found, group.client.slice(group.handle)?)))
            {
                Ok((found, _)) if found == uuid => {
                    let gpu = self.gpus.iter().copied().find(|gpu| gpu.uuid == uuid).unwrap_or_else(|| {
                        let gpu = &*Box::leak(Box::new(Gpu { uuid, contexts: AtomicUsize::new(0) }));
                        self.gpus.push(gpu);
                        gpu
                    });
                    gpu.contexts.fetch_add(1, SeqCst);
                    (group.gpu, adopted) = (Some(gpu), Some(gpu));
                }
                Ok(_) => {}
                Err(why) => log::info!("no level 3 for a context: {why}"),
            }
        }
        adopted.inspect(|gpu| self.find_copiers(gpu))
    }

    /// Nothing says which context another group belongs to, but only a process's sole context on a GPU is given slices.
    fn find_copiers(&mut self, gpu: &Gpu) {
        let mut groups = self.groups.iter().enumerate().filter(|(_, group)| group.is_on(gpu));
        let (Some((index, group)), None) = (groups.next(), groups.next()) else { return };
        let client = group.client;
        let Some(device) = self.find(client.handle, group.handle).map(|object| object.parent) else { return };
        let is_other = |handle: &u32| {
            self.groups.iter().all(|group| (group.client.handle, group.handle) != (client.handle, *handle))
        };
        let others = self.children(client.handle, device, Class::Group).filter(is_other);
        self.groups[index].copiers =
            others.filter_map(|handle| Some((handle, client.slice(handle).ok()?))).collect();
    }

    pub fn groups_of(&mut self, gpu: &Gpu) -> impl Iterator<Item = &mut Group> {
        self.groups.iter_mut().filter(|group| group.is_on(gpu))
    }
}

impl Group {
    fn is_on(&self, gpu: &Gpu) -> bool {
        self.gpu.is_some_and(|its| its.uuid == gpu.uuid)
    }

    pub fn set_slice(&mut self, slice: Slice) -> Result<(), Error> {
        if std::mem::replace(&mut self.slice, slice) == slice {
            return Ok(());
        }
        let micros = |stock_us, short_us| match slice {
            Slice::Stock => stock_us,
            Slice::Long => LONG_SLICE_US,
            Slice::Short => short_us,
        };
        self.client.set_slice(self.handle, micros(self.stock_us, SHORT_SLICE_US))?;
        for (copier, stock_us) in &self.copiers {
            if let Err(why) = self.client.set_slice(*copier, micros(*stock_us, SHORT_COPY_SLICE_US)) {
                log::info!("copies keep their time slice: {why}");
            }
        }
        Ok(())
    }

    /// After a failure it counts as stopped, so that it is started again to be sure.
    pub fn set_stopped(&mut self, stopped: bool) -> Result<(), Error> {
        if self.stopped != stopped {
            self.stopped = true;
            self.client.set_disabled(self.subdevice, &self.channels, stopped)?;
            self.stopped = stopped;
        }
        Ok(())
    }

    pub fn switches(&self) -> Result<u32, Error> {
        self.client.switches(self.subdevice, *self.channels.first().ok_or(Error::Unsupported)?)
    }
}
