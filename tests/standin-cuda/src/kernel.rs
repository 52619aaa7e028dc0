//! The kernel's end of the control descriptor: its objects, and its answers to controls.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use standin_device::identity::uuid;
use standin_device::machine::{MACHINE, STOCK_SLICE_US, Slot, violation};

use crate::memory_objects;
use crate::settings::{Outage, SETTINGS};

pub const ALLOCATE: u32 = 0xc030_462b;
pub const OLD_ALLOCATE: u32 = 0xc028_462b;
pub const CONTROL: u32 = 0xc020_462a;
pub const FREE: u32 = 0xc010_4629;
const CHECK_VERSION: u32 = 0xc048_46d2;

const CLIENT: u32 = 0x41;
pub const DEVICE: u32 = 0x80;
pub const SUBDEVICE: u32 = 0x2080;
pub const GPU_INSTANCE: u32 = 0xc637;
pub const COMPUTE_INSTANCE: u32 = 0xc638;
pub const GROUP: u32 = 0xa06c;
pub const CHANNEL: u32 = 0xc86f;
pub const COMPUTE: u32 = 0xcbc0;
pub const COPY: u32 = 0xc8b5;

const GET_UUID: u32 = 0x2080_014a;
const GET_INSTANCE_UUID: u32 = 0xc638_0101;
const DISABLE_CHANNELS: u32 = 0x2080_110b;
const GET_SWITCHES: u32 = 0x2080_1215;
const GET_MODES: u32 = 0x2080_1235;
pub const SCHEDULE: u32 = 0xa06c_0101;
pub const SET_SLICE: u32 = 0xa06c_0103;
const GET_SLICE: u32 = 0xa06c_0104;

const NOT_PERMITTED: u32 = 0x1b;
const INVALID_ARGUMENT: u32 = 0x1f;
const NOT_SUPPORTED: u32 = 0x56;
const NO_SUCH_OBJECT: u32 = 0x57;
const TIMEOUT: u32 = 0x65;

/// The flags of the driver's own controls, which ask for nothing new and always succeed.
pub const OWN: u32 = 1 << 31;
const FIRST_HANDLE: u32 = 0x5c00_0001;

#[repr(C)]
pub struct Control {
    pub client: u32,
    pub object: u32,
    pub command: u32,
    pub flags: u32,
    pub params: *mut c_void,
    pub size: u32,
    pub status: u32,
}

#[repr(C)]
struct Version {
    command: u32,
    reply: u32,
    text: [u8; 64],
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

#[derive(Clone, Copy, Default)]
pub struct Object {
    client: u32,
    parent: u32,
    class: u32,
    pub gpu: usize,
    /// For a compute group and its channels.
    pub slot: Option<&'static Slot>,
    /// For a group: the slice that the hardware has, and the one on record.
    pub slice_us: Option<&'static AtomicU64>,
    recorded_us: u64,
    /// For a compute group: its switches and its clock at the last count, and its preemptions until then.
    counted: [u64; 3],
    /// For a compute group and its channels: whether kernels can be stopped before they end.
    pub is_preemptible: bool,
    /// For a channel.
    is_disabled: bool,
}

type Objects = BTreeMap<u32, Object>;

static OBJECTS: Mutex<Objects> = Mutex::new(BTreeMap::new());

pub fn new_client() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(0xc1d0_0001);
    let client = NEXT.fetch_add(1, SeqCst);
    OBJECTS.lock().unwrap().insert(client, Object { client, class: CLIENT, ..Object::default() });
    client
}

pub fn clients() -> Vec<u32> {
    children(0)
}

pub fn client_of(handle: u32) -> u32 {
    OBJECTS.lock().unwrap()[&handle].client
}

pub fn gpu_of(handle: u32) -> usize {
    OBJECTS.lock().unwrap()[&handle].gpu
}

pub fn children(parent: u32) -> Vec<u32> {
    let objects = OBJECTS.lock().unwrap();
    objects.iter().filter(|(_, object)| object.parent == parent).map(|(handle, _)| *handle).collect()
}

/// A new object is like its parent until `describe` says otherwise.
pub fn allocate(parent: u32, class: u32, describe: impl FnOnce(&mut Object)) -> u32 {
    let mut objects = OBJECTS.lock().unwrap();
    let handle = (FIRST_HANDLE..).find(|handle| !objects.contains_key(handle)).unwrap();
    let mut object =
        Object { parent, class, recorded_us: STOCK_SLICE_US, is_disabled: false, ..objects[&parent] };
    describe(&mut object);
    objects.insert(handle, object);
    follow_channels(&objects, parent);
    handle
}

pub fn free(handle: u32) {
    children(handle).into_iter().for_each(free);
    let mut objects = OBJECTS.lock().unwrap();
    let object = objects.remove(&handle).expect("an object is freed once");
    if object.class == GROUP && object.slot.is_some_and(|slot| slot.disabled.load(SeqCst)) {
        violation("a context was destroyed with its channels disabled");
    }
    follow_channels(&objects, object.parent);
}

/// A context runs as long as one of its channels is enabled.
fn follow_channels(objects: &Objects, group: u32) {
    let mut channels = objects.values().filter(|it| (it.parent, it.class) == (group, CHANNEL)).peekable();
    if let Some(slot) = channels.peek().and_then(|channel| channel.slot) {
        MACHINE.advance(slot.gpu());
        let is_disabled = channels.all(|channel| channel.is_disabled);
        let was_disabled = slot.disabled.swap(is_disabled, SeqCst);
        slot.disables.fetch_add((is_disabled && !was_disabled).into(), SeqCst);
        standin_device::engine::resume();
    }
}

/// # Safety
/// `argument` must be the structure of `request`, and a control must point at `size` bytes.
pub unsafe extern "C" fn answer(request: u32, argument: *mut c_void) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        match request {
            ALLOCATE | OLD_ALLOCATE => memory_objects::allocate(&mut *argument.cast()),
            FREE => {
                let [client, _, handle, _] = *argument.cast::<[u32; 4]>();
                memory_objects::free(client, handle);
            }
            CHECK_VERSION if SETTINGS.no_release => return -1,
            CHECK_VERSION => tell_version(&mut *argument.cast()),
            CONTROL => {
                let control = &mut *argument.cast::<Control>();
                if SETTINGS.invalid_controls && control.flags != OWN && control.command != GET_UUID {
                    *libc::__errno_location() = libc::EINVAL;
                    return -1;
                }
                control.status = if control.flags == OWN { 0 } else { obey(control).err().unwrap_or(0) };
            }
            _ => {
                violation(&format!("unknown ioctl {request:#x}"));
                return -1;
            }
        }
    }
    0
}

fn tell_version(version: &mut Version) {
    version.reply = 1;
    if version.command != b'2'.into() {
        violation("the kernel was given a version to compare with its own");
    } else if SETTINGS.release() >= 530 {
        version.text[..SETTINGS.version.len()].copy_from_slice(SETTINGS.version.as_bytes());
    }
}

/// # Safety
/// `control.params` must point at `control.size` bytes.
unsafe fn obey(control: &Control) -> Result<(), u32> {
    if SETTINGS.has_old_layouts() {
        return Err(misuse("a control was made on a release with other layouts", NOT_SUPPORTED));
    }
    let mut objects = OBJECTS.lock().unwrap();
    let object = find(&mut objects, control.client, control.object)?;
    let gpu = object.gpu;
    MACHINE.advance(gpu);
    // SAFETY: the caller's promise; all of these structures hold only integers.
    unsafe {
        match (object.class, control.command) {
            (SUBDEVICE, GET_UUID) => {
                let answer = params::<Uuid>(control)?;
                answer.length = 16;
                answer.bytes[..16].copy_from_slice(&SETTINGS.card(gpu));
            }
            (COMPUTE_INSTANCE, GET_INSTANCE_UUID) if !SETTINGS.no_instance_uuid => {
                params::<[u8; 57]>(control)?[..16].copy_from_slice(&uuid(gpu));
            }
            _ if SETTINGS.refuse_controls => return Err(NOT_PERMITTED),
            _ if SETTINGS.unlisted_controls => return Err(NOT_SUPPORTED),
            (GROUP, SET_SLICE) => set_slice(object, *params(control)?)?,
            (GROUP, GET_SLICE) if !SETTINGS.no_read_back => *params(control)? = object.recorded_us,
            (SUBDEVICE, DISABLE_CHANNELS) if SETTINGS.other_layout => {
                if params::<Disable>(control)?.disable != 0 {
                    violation("channels were to be disabled in a layout that nothing had confirmed");
                }
                return Err(INVALID_ARGUMENT);
            }
            (SUBDEVICE, DISABLE_CHANNELS) => disable(&mut objects, gpu, params(control)?)?,
            (SUBDEVICE, GET_SWITCHES) if !SETTINGS.no_counts => {
                let counts = params::<[u32; 8]>(control)?;
                count(for_kernels(&mut objects, gpu, GROUP, control.client, counts[0])?, counts);
            }
            (SUBDEVICE, GET_MODES) if !SETTINGS.no_modes => {
                let modes = params::<[u32; 6]>(control)?;
                let channel = for_kernels(&mut objects, gpu, CHANNEL, control.client, modes[0])?;
                modes[4] = if channel.is_preemptible { 2 } else { 0 };
            }
            _ => return Err(NOT_SUPPORTED),
        }
    }
    Ok(())
}

fn set_slice(group: &mut Object, micros: u64) -> Result<(), u32> {
    let outage = if group.slot.is_some() { Outage::Slices } else { Outage::CopySlices };
    if outage.is_on() {
        return Err(TIMEOUT);
    }
    if !SETTINGS.ignore_slice && !SETTINGS.feign_slice {
        group.slice_us.ok_or(NOT_SUPPORTED)?.store(micros, SeqCst);
    }
    if Outage::SliceAnswers.is_on() {
        return Err(TIMEOUT);
    }
    if !SETTINGS.ignore_slice {
        group.recorded_us = micros;
    }
    Ok(())
}

fn disable(objects: &mut Objects, gpu: usize, request: &Disable) -> Result<(), u32> {
    if (request.only_scheduling, request.rewind) != (0, 0) {
        return Err(misuse("channels were to be disabled in a way that loses work", INVALID_ARGUMENT));
    }
    if request.disable == 0 && Outage::Starts.is_on() {
        return Err(TIMEOUT);
    }
    for (&client, &channel) in request.clients.iter().zip(&request.channels).take(request.count as usize) {
        let channel = for_kernels(objects, gpu, CHANNEL, client, channel)?;
        if request.disable != 0 && !channel.is_preemptible {
            return Err(misuse(
                "channels that cannot be preempted were to be disabled, which can end their context",
                TIMEOUT,
            ));
        }
        channel.is_disabled = request.disable != 0 && !SETTINGS.feign_holds;
        let group = channel.parent;
        follow_channels(objects, group);
    }
    Ok(())
}

/// A context is preempted only when it has used up a slice. At its other switches it had run out of work.
fn count(group: &mut Object, counts: &mut [u32; 8]) {
    let slot = group.slot.expect("a group for kernels has a slot");
    let (switches, served_us) = (slot.switches(), slot.served_ns.load(SeqCst) / 1000);
    let [switches_then, served_then, preemptions] = group.counted;
    let slices = (served_us - served_then) / slot.slice_us.load(SeqCst).max(1);
    let preemptions = preemptions + slices.min(switches - switches_then);
    group.counted = [switches, served_us, preemptions];
    let saves = switches.wrapping_sub(MACHINE.is_resident(slot).into());
    counts[2..]
        .copy_from_slice(&[saves, switches, switches - preemptions, 0, preemptions, 0].map(|n| n as u32));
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

fn find(objects: &mut Objects, client: u32, handle: u32) -> Result<&mut Object, u32> {
    let object = objects.get_mut(&handle).filter(|object| object.client == client);
    object.ok_or_else(|| misuse("a control named an object that does not exist", NO_SUCH_OBJECT))
}

/// The group or the channel that a control's parameters name.
fn for_kernels(
    objects: &mut Objects,
    gpu: usize,
    class: u32,
    client: u32,
    handle: u32,
) -> Result<&mut Object, u32> {
    match find(objects, client, handle)? {
        object if (object.class, object.gpu) != (class, gpu) => {
            Err(misuse("a control named an object of the wrong class, or of another GPU", INVALID_ARGUMENT))
        }
        object if object.slot.is_none() => {
            Err(misuse("a control was aimed at the channels for copies", INVALID_ARGUMENT))
        }
        object => Ok(object),
    }
}

fn misuse(what: &str, status: u32) -> u32 {
    violation(what);
    status
}
