//! Both ends of the control descriptor: the calls that the real driver makes to the kernel for devices,
//! channel groups and channels, and the kernel's answers to those and to other people's controls.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::fs::File;
use std::os::fd::IntoRawFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{LazyLock, Mutex};
use std::{mem, ptr};

use standin_device::identity::uuid;
use standin_device::machine::{MACHINE, STOCK_SLICE_US, Slot, violation};

use crate::settings::SETTINGS;

const ALLOCATE: u32 = 0xc030_462b;
const CONTROL: u32 = 0xc020_462a;
const FREE: u32 = 0xc010_4629;

const DEVICE: u32 = 0x80;
const SUBDEVICE: u32 = 0x2080;
const GROUP: u32 = 0xa06c;
const CHANNEL: u32 = 0xc86f;

const GET_UUID: u32 = 0x2080_014a;
const DISABLE_CHANNELS: u32 = 0x2080_110b;
const GET_SWITCHES: u32 = 0x2080_1215;
const SET_SLICE: u32 = 0xa06c_0103;
const GET_SLICE: u32 = 0xa06c_0104;

const NOT_PERMITTED: u32 = 0x1b;
const INVALID_ARGUMENT: u32 = 0x1f;
const NOT_SUPPORTED: u32 = 0x56;
const NO_SUCH_OBJECT: u32 = 0x57;

const CLIENT: u32 = 0xc1d0_0001;
const FIRST_HANDLE: u32 = 0x5c00_0001;
const COMPUTE_CHANNELS: usize = 8;

static FEIGNED_SLICE_US: AtomicU64 = AtomicU64::new(STOCK_SLICE_US);

#[repr(C)]
struct Control {
    client: u32,
    object: u32,
    command: u32,
    flags: u32,
    params: *mut c_void,
    size: u32,
    status: u32,
}

#[repr(C)]
struct Uuid {
    index: u32,
    flags: u32,
    length: u32,
    bytes: [u8; 256],
}

#[repr(C)]
struct Disable {
    disable: u8,
    count: u32,
    only_scheduling: u8,
    rewind: u8,
    event: u64,
    clients: [u32; 64],
    channels: [u32; 64],
}

#[derive(Clone, Copy)]
struct Object {
    class: u32,
    parent: u32,
    gpu: usize,
    /// For a compute group and its channels.
    slot: Option<&'static Slot>,
    /// For a group.
    slice_us: Option<&'static AtomicU64>,
}

type Objects = BTreeMap<u32, Object>;

static OBJECTS: Mutex<Objects> = Mutex::new(BTreeMap::new());

static DESCRIPTOR: LazyLock<c_int> = LazyLock::new(|| {
    type Serve = extern "C" fn(c_int, unsafe extern "C" fn(u32, *mut c_void) -> c_int);
    let descriptor = File::open("/dev/null").expect("cannot open /dev/null").into_raw_fd();
    // SAFETY: where the symbol exists it is the companion preload's, of this type.
    let serve: Option<Serve> =
        unsafe { mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, c"standin_serve".as_ptr())) };
    if let Some(serve) = serve {
        serve(descriptor, answer);
    }
    descriptor
});

/// Opens a GPU as `cuInit` does, and returns its device object.
pub fn open_device(gpu: usize) -> u32 {
    let device = allocate(Object { class: DEVICE, parent: CLIENT, gpu, slot: None, slice_us: None });
    let subdevice = allocate(Object { class: SUBDEVICE, parent: device, gpu, slot: None, slice_us: None });
    control(subdevice, GET_UUID, Uuid { index: 0, flags: 2, length: 0, bytes: [0; 256] });
    device
}

/// Makes a context's groups: one for kernels, which runs in `slot`, and three for copies.
pub fn open_groups(device: u32, slot: &'static Slot) -> [u32; 4] {
    let [first, second, third] = slot.copy_slices_us.each_ref().map(|slice| (None, 4, slice));
    let groups = [(Some(slot), COMPUTE_CHANNELS, &slot.slice_us), first, second, third].map(
        |(runs_in, channels, slice)| {
            let object = Object {
                class: GROUP,
                parent: device,
                gpu: slot.gpu(),
                slot: runs_in,
                slice_us: Some(slice),
            };
            let group = allocate(object);
            for _ in 0..channels {
                allocate(Object { class: CHANNEL, parent: group, ..object });
            }
            group
        },
    );
    control(groups[0], SET_SLICE, STOCK_SLICE_US);
    groups
}

pub fn close_groups(device: u32, groups: [u32; 4]) {
    for group in groups {
        send(FREE, &mut [CLIENT, device, group, 0]);
        let mut objects = OBJECTS.lock().unwrap();
        if objects[&group].slot.is_some_and(|slot| slot.disabled.load(SeqCst)) {
            violation("a context was destroyed with its channels disabled");
        }
        objects.retain(|&handle, object| handle != group && object.parent != group);
    }
}

fn allocate(object: Object) -> u32 {
    let mut objects = OBJECTS.lock().unwrap();
    let handle = (FIRST_HANDLE..).find(|handle| !objects.contains_key(handle)).unwrap();
    objects.insert(handle, object);
    drop(objects);
    send(ALLOCATE, &mut [CLIENT, object.parent, handle, object.class, 0, 0, 0, 0, 0, 0, 0, 0]);
    handle
}

fn control<T>(object: u32, command: u32, mut params: T) {
    let (params, size) = ((&raw mut params).cast(), size_of::<T>() as u32);
    send(CONTROL, &mut Control { client: CLIENT, object, command, flags: 0, params, size, status: 0 });
}

/// Without the companion preload this fails, and only those who listen in are the poorer.
fn send<T>(request: u32, argument: &mut T) {
    // SAFETY: each caller passes the structure of its request.
    unsafe { libc::ioctl(*DESCRIPTOR, request.into(), ptr::from_mut(argument)) };
}

unsafe extern "C" fn answer(request: u32, argument: *mut c_void) -> c_int {
    match request {
        ALLOCATE | FREE => {}
        CONTROL => {
            // SAFETY: the argument of this request is a `Control`, which points at `size` bytes.
            unsafe {
                let control = &mut *argument.cast::<Control>();
                control.status = obey(control).err().unwrap_or(0);
            }
        }
        _ => {
            violation(&format!("unknown ioctl {request:#x}"));
            return -1;
        }
    }
    0
}

/// # Safety
/// `control.params` must point at `control.size` bytes.
unsafe fn obey(control: &Control) -> Result<(), u32> {
    let objects = OBJECTS.lock().unwrap();
    let object = find(&objects, control.client, control.object)?;
    MACHINE.advance(object.gpu);
    // SAFETY: the caller's promise; all of these structures hold only integers.
    unsafe {
        match (object.class, control.command) {
            (SUBDEVICE, GET_UUID) => {
                let answer = params::<Uuid>(control)?;
                answer.length = 16;
                answer.bytes[..16].copy_from_slice(&uuid(object.gpu));
            }
            (GROUP, SET_SLICE) if *params::<u64>(control)? == STOCK_SLICE_US && SETTINGS.refuse_controls => {}
            _ if SETTINGS.refuse_controls => return Err(NOT_PERMITTED),
            (GROUP, SET_SLICE) if SETTINGS.ignore_slice => {}
            (GROUP, SET_SLICE) if SETTINGS.feign_slice => FEIGNED_SLICE_US.store(*params(control)?, SeqCst),
            (GROUP, GET_SLICE) if SETTINGS.feign_slice => *params(control)? = FEIGNED_SLICE_US.load(SeqCst),
            (GROUP, SET_SLICE) => object.slice_us.ok_or(NOT_SUPPORTED)?.store(*params(control)?, SeqCst),
            (GROUP, GET_SLICE) => *params(control)? = object.slice_us.ok_or(NOT_SUPPORTED)?.load(SeqCst),
            (SUBDEVICE, DISABLE_CHANNELS) => disable(&objects, object.gpu, params(control)?)?,
            (SUBDEVICE, GET_SWITCHES) if !SETTINGS.no_counts => {
                let counts = params::<[u32; 8]>(control)?;
                let switches = channel_slot(&objects, object.gpu, CLIENT, counts[0])?.switches();
                counts[2..4].fill(switches as u32);
            }
            _ => return Err(NOT_SUPPORTED),
        }
    }
    Ok(())
}

fn disable(objects: &Objects, gpu: usize, request: &Disable) -> Result<(), u32> {
    let channels = request.clients.iter().zip(&request.channels).take(request.count as usize);
    let slots = channels.map(|(&client, &channel)| channel_slot(objects, gpu, client, channel));
    let mut slots = slots.collect::<Result<Vec<_>, _>>()?;
    if (request.only_scheduling, request.rewind) != (0, 0) {
        return Err(misuse("channels were to be disabled in a way that loses work", INVALID_ARGUMENT));
    }
    slots.sort_by_key(|slot| ptr::from_ref(*slot));
    for group in slots.chunk_by(|a, b| ptr::eq(*a, *b)) {
        if group.len() != COMPUTE_CHANNELS {
            return Err(misuse("only some of a context's channels were named", INVALID_ARGUMENT));
        }
        group[0].disabled.store(request.disable != 0, SeqCst);
        group[0].disables.fetch_add((request.disable != 0).into(), SeqCst);
    }
    Ok(())
}

/// # Safety
/// `control.params` must point at `control.size` bytes, and any bytes must be a valid `T`.
unsafe fn params<'a, T>(control: &Control) -> Result<&'a mut T, u32> {
    if control.size as usize != size_of::<T>() {
        return Err(misuse("a control's parameters have the wrong size", INVALID_ARGUMENT));
    }
    // SAFETY: the caller's promise, and the size is right.
    Ok(unsafe { &mut *control.params.cast() })
}

fn find(objects: &Objects, client: u32, handle: u32) -> Result<Object, u32> {
    let object = objects.get(&handle).filter(|_| client == CLIENT).copied();
    object.ok_or_else(|| misuse("a control named an object that does not exist", NO_SUCH_OBJECT))
}

fn channel_slot(objects: &Objects, gpu: usize, client: u32, channel: u32) -> Result<&'static Slot, u32> {
    match find(objects, client, channel)? {
        object if object.class == CHANNEL && object.gpu == gpu => compute_slot(object),
        _ => Err(misuse("a control named something that is no channel of its GPU", INVALID_ARGUMENT)),
    }
}

fn compute_slot(object: Object) -> Result<&'static Slot, u32> {
    object.slot.ok_or_else(|| misuse("a control was aimed at the channels for copies", INVALID_ARGUMENT))
}

fn misuse(what: &str, status: u32) -> u32 {
    violation(what);
    status
}
