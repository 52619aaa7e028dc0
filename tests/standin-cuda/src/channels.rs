//! The calls that the real driver makes to the kernel for devices, channel groups, channels and memory, in its order.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::{mem, ptr};

use standin_device::handles::Handle;
use standin_device::heap::{self, Block};
use standin_device::machine::{STOCK_SLICE_US, Slot};
use standin_device::status::{Error, Result, require};

use crate::kernel::{self, *};
use crate::memory_objects::{Allocation, Parameters};
use crate::settings::SETTINGS;

const COMPUTE_CHANNELS: usize = 8;
const COPY_CHANNELS: usize = 4;
const FIRST_MEMORY_HANDLE: u32 = 0x5d00_0001;

struct Connection {
    descriptor: OwnedFd,
    /// Whether the companion preload is there.
    is_served: bool,
    /// Whether its calls pass through `ioctl`.
    is_audible: bool,
    /// The device object of each GPU.
    devices: BTreeMap<usize, u32>,
    /// Each context's groups: one for kernels, and three for copies.
    groups: BTreeMap<Handle, (&'static Slot, [u32; 4])>,
    /// The GPU and the size of each object of memory.
    memory: BTreeMap<u32, (usize, usize)>,
    /// Handles of memory that are free again.
    spare_handles: Vec<u32>,
}

/// An object of memory, until it is dropped.
struct Memory(u32);

impl Drop for Memory {
    fn drop(&mut self) {
        connected(|connection| {
            let (gpu, _) = connection.memory.remove(&self.0).expect("an object is freed once");
            let device = connection.devices[&gpu];
            connection.send(FREE, &mut [kernel::client_of(device), device, self.0, 0]);
            connection.spare_handles.push(self.0);
        });
    }
}

static CONNECTION: Mutex<Option<Connection>> = Mutex::new(None);

fn connected<T>(calls: impl FnOnce(&mut Connection) -> T) -> T {
    calls(CONNECTION.lock().unwrap().as_mut().expect("the driver is initialized"))
}

/// Opens the GPUs, as `cuInit` does.
pub fn open() {
    let connection = Connection::new(true);
    if connection.is_served && !SETTINGS.unheard_memory {
        heap::KERNEL.get_or_init(|| allocate_memory);
    }
    *CONNECTION.lock().unwrap() = Some(connection);
}

fn allocate_memory(gpu: usize, bytes: usize) -> Result<Block> {
    connected(|connection| {
        let unused = FIRST_MEMORY_HANDLE + connection.memory.len() as u32;
        let handle = connection.spare_handles.last().copied().unwrap_or(unused);
        connection.request_memory(handle, gpu, bytes)?;
        connection.spare_handles.pop();
        connection.memory.insert(handle, (gpu, bytes));
        Ok(Box::new(Memory(handle)) as Block)
    })
}

pub fn open_context(context: Handle, slot: &'static Slot) {
    connected(|connection| {
        let groups = connection.open_groups(context, slot, true);
        connection.control(groups[0], SET_SLICE, STOCK_SLICE_US);
    });
}

pub fn close_context(context: Handle) {
    connected(|connection| {
        for group in connection.groups.remove(&context).expect("a context has groups").1 {
            kernel::children(group).into_iter().chain([group]).for_each(|handle| connection.free(handle));
        }
    });
}

/// Gives a context more channels for kernels.
pub fn add_channels(context: Handle) -> [u32; 2] {
    connected(|connection| [(); 2].map(|()| connection.open_channel(connection.groups[&context].1[0], true)))
}

pub fn free(channel: u32) {
    connected(|connection| connection.free(channel));
}

/// Frees each client as a whole.
pub fn checkpoint() {
    connected(|connection| kernel::clients().into_iter().for_each(|client| connection.free(client)));
}

/// Makes all anew, with another descriptor and other clients, and sets no slice.
pub fn restore() -> Result {
    connected(|connection| {
        let old = mem::replace(connection, Connection::new(!SETTINGS.hidden_restore));
        for (context, (slot, _)) in old.groups {
            slot.copy_slices_us
                .iter()
                .chain([&slot.slice_us])
                .for_each(|it| it.store(STOCK_SLICE_US, SeqCst));
            connection.open_groups(context, slot, SETTINGS.restores_preemption);
        }
        (connection.memory, connection.spare_handles) = (old.memory, old.spare_handles);
        connection
            .memory
            .iter()
            .try_for_each(|(&handle, &(gpu, bytes))| connection.request_memory(handle, gpu, bytes))
    })
}

impl Connection {
    fn new(is_audible: bool) -> Self {
        type Serve = extern "C" fn(c_int, unsafe extern "C" fn(u32, *mut c_void) -> c_int);
        let descriptor = OwnedFd::from(File::open("/dev/null").expect("cannot open /dev/null"));
        // SAFETY: where the symbol exists it is the companion preload's, of this type.
        let serve: Option<Serve> =
            unsafe { mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, c"standin_serve".as_ptr())) };
        serve.inspect(|serve| serve(descriptor.as_raw_fd(), kernel::answer));

        let mut connection = Self {
            descriptor,
            is_served: serve.is_some(),
            is_audible,
            devices: BTreeMap::new(),
            groups: BTreeMap::new(),
            memory: BTreeMap::new(),
            spare_handles: Vec::new(),
        };
        let mut shared = None;
        for &gpu in &SETTINGS.visible {
            // A client can use only one MIG instance of a card.
            let client = *shared.insert(shared.filter(|_| !SETTINGS.mig).unwrap_or_else(kernel::new_client));
            let device = connection.allocate(client, DEVICE, |device| device.gpu = gpu);
            let subdevice = connection.allocate(device, SUBDEVICE, |_| {});
            if SETTINGS.mig {
                connection.allocate(
                    connection.allocate(subdevice, GPU_INSTANCE, |_| {}),
                    COMPUTE_INSTANCE,
                    |_| {},
                );
            }
            connection.devices.insert(gpu, device);
        }
        connection
    }

    fn open_groups(&mut self, context: Handle, slot: &'static Slot, is_preemptible: bool) -> [u32; 4] {
        let [first, second, third] = slot.copy_slices_us.each_ref().map(|slice| (None, COPY_CHANNELS, slice));
        let all = [(Some(slot), COMPUTE_CHANNELS, &slot.slice_us), first, second, third];
        let groups = all.map(|(runs_in, channels, slice)| {
            let device = self.devices[&slot.gpu()];
            let group = self.allocate(device, GROUP, |group| {
                (group.slot, group.slice_us, group.is_preemptible) = (runs_in, Some(slice), is_preemptible)
            });
            (0..channels).for_each(|_| _ = self.open_channel(group, runs_in.is_some()));
            self.control(group, SCHEDULE, [1_u8, 0, 0]);
            group
        });
        self.groups.insert(context, (slot, groups));
        groups
    }

    fn open_channel(&self, group: u32, computes: bool) -> u32 {
        let channel = self.allocate(group, CHANNEL, |_| {});
        self.allocate(channel, if computes { COMPUTE } else { COPY }, |_| {});
        channel
    }

    fn allocate(&self, parent: u32, class: u32, describe: impl FnOnce(&mut Object)) -> u32 {
        let handle = kernel::allocate(parent, class, describe);
        let mut request = Allocation::new(parent, handle, class);
        self.send(allocation_request(), &mut request);
        handle
    }

    fn request_memory(&self, handle: u32, gpu: usize, bytes: usize) -> Result {
        let mut parameters = Parameters::new(bytes);
        let mut request = Allocation::of_memory(self.devices[&gpu], handle, &mut parameters);
        self.send(allocation_request(), &mut request);
        require(request.has_succeeded(), Error::OutOfMemory)
    }

    fn free(&self, handle: u32) {
        self.send(FREE, &mut [kernel::client_of(handle), 0, handle, 0]);
        kernel::free(handle);
    }

    fn control<T>(&self, object: u32, command: u32, mut params: T) {
        let (client, params, size) =
            (kernel::client_of(object), (&raw mut params).cast(), size_of::<T>() as u32);
        self.send(CONTROL, &mut Control { client, object, command, flags: OWN, params, size, status: 0 });
    }

    /// Without the companion preload this fails, and only those who listen in are the poorer.
    fn send<T>(&self, request: u32, argument: &mut T) {
        if self.is_audible {
            // SAFETY: each caller passes the structure of its request.
            unsafe { libc::ioctl(self.descriptor.as_raw_fd(), request.into(), ptr::from_mut(argument)) };
        } else {
            // SAFETY: the same.
            unsafe { kernel::answer(request, ptr::from_mut(argument).cast()) };
        }
    }
}

fn allocation_request() -> u32 {
    if SETTINGS.has_old_layouts() { OLD_ALLOCATE } else { ALLOCATE }
}
