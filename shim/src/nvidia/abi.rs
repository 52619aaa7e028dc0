//! The kernel driver's interface, as NVIDIA's open-gpu-kernel-modules defines it. Every request carries
//! the size of its structure, so a driver with another layout is not understood, and not misunderstood.

use std::ffi::{c_int, c_ulong, c_void};

use sched_core::backend::Error;

use super::Uuid;

const ALLOCATE: u32 = 0xc030_462b;
const ALLOCATE_PLAIN: u32 = 0xc020_462b;
const CONTROL: u32 = 0xc020_462a;
pub const FREE: u32 = 0xc010_4629;

const SET_SLICE: u32 = 0xa06c_0103;
const GET_SLICE: u32 = 0xa06c_0104;
const GET_UUID: u32 = 0x2080_014a;
const DISABLE_CHANNELS: u32 = 0x2080_110b;
const GET_SWITCHES: u32 = 0x2080_1215;

/// The most channels that one control can name.
const MOST_CHANNELS: usize = 64;

/// The `ioctl` that ours hides.
///
/// # Safety
/// `argument` must be what `request` calls for.
pub unsafe fn ioctl(descriptor: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    type Ioctl = unsafe extern "C-unwind" fn(c_int, c_ulong, ...) -> c_int;
    // SAFETY: the C library defines `ioctl`, with this signature.
    unsafe { std::mem::transmute::<usize, Ioctl>(crate::IOCTL.address())(descriptor, request, argument) }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Device,
    Subdevice,
    Group,
    Channel,
}

#[derive(Clone, Copy)]
pub struct Allocation {
    pub client: u32,
    pub parent: u32,
    pub handle: u32,
    pub class: Class,
}

impl Allocation {
    /// The object that a request has made, if it is of a class that we follow.
    ///
    /// # Safety
    /// `argument` must point at as many bytes as `request` says.
    pub unsafe fn of(request: u32, argument: *const c_void) -> Option<Self> {
        let status = match request {
            ALLOCATE => 10,
            ALLOCATE_PLAIN => 7,
            _ => return None,
        };
        // SAFETY: the caller's promise; the status is the last word that is read.
        let [client, parent, handle, class, status] =
            [0, 1, 2, 3, status].map(|word| unsafe { argument.cast::<u32>().add(word).read_unaligned() });
        let class = match class {
            0x80 => Class::Device,
            0x2080 => Class::Subdevice,
            0xa06c => Class::Group,
            0xa000..=0xffff if class & 0xff == 0x6f => Class::Channel,
            _ => return None,
        };
        (status == 0).then_some(Self { client, parent, handle, class })
    }
}

#[repr(C)]
pub struct Free {
    pub client: u32,
    _parent: u32,
    pub handle: u32,
    _status: u32,
}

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

/// The client, the group and the microseconds, if a request has set a time slice.
///
/// # Safety
/// The kernel must have accepted `argument` for `request`.
pub unsafe fn slice_set_by(request: u32, argument: *const c_void) -> Option<(u32, u32, u64)> {
    // SAFETY: the caller's promise, and a control that succeeded had `size` bytes of parameters.
    unsafe {
        let control = (request == CONTROL).then(|| argument.cast::<Control>().read_unaligned())?;
        let is_it =
            (control.command, control.size, control.status) == (SET_SLICE, 8, 0) && !control.params.is_null();
        is_it.then(|| (control.client, control.object, control.params.cast::<u64>().read_unaligned()))
    }
}

/// One of the user-space driver's connections to the kernel.
#[derive(Clone, Copy)]
pub struct Client {
    pub descriptor: c_int,
    pub handle: u32,
}

impl Client {
    /// `T` holds only integers.
    fn control<T>(self, name: &'static str, object: u32, command: u32, mut params: T) -> Result<T, Error> {
        let (address, size) = ((&raw mut params).cast(), size_of::<T>() as u32);
        let mut control =
            Control { client: self.handle, object, command, flags: 0, params: address, size, status: 0 };
        // SAFETY: the structure is that of the request, and points at `size` bytes for which any value is valid.
        if unsafe { ioctl(self.descriptor, CONTROL.into(), (&raw mut control).cast()) } != 0 {
            return Err(Error::Driver(
                name,
                -i64::from(std::io::Error::last_os_error().raw_os_error().unwrap_or(0)),
            ));
        }
        if control.status == 0 { Ok(params) } else { Err(Error::Driver(name, control.status.into())) }
    }

    pub fn uuid(self, subdevice: u32) -> Result<Uuid, Error> {
        #[repr(C)]
        struct Params {
            index: u32,
            flags: u32,
            length: u32,
            bytes: [Uuid; 16],
        }
        const BINARY: u32 = 2;
        let params = Params { index: 0, flags: BINARY, length: 0, bytes: Default::default() };
        self.control("reading the GPU's UUID", subdevice, GET_UUID, params).map(|answer| answer.bytes[0])
    }

    pub fn slice(self, group: u32) -> Result<u64, Error> {
        self.control("reading the time slice", group, GET_SLICE, 0)
    }

    /// Success from a control proves nothing, so the slice is read back.
    pub fn set_slice(self, group: u32, micros: u64) -> Result<(), Error> {
        const NAME: &str = "setting the time slice";
        self.control(NAME, group, SET_SLICE, micros)?;
        if self.slice(group)? == micros { Ok(()) } else { Err(Error::Ignored(NAME)) }
    }

    /// Disabling preempts what runs, and returns once it has been saved.
    pub fn set_disabled(self, subdevice: u32, channels: &[u32], disabled: bool) -> Result<(), Error> {
        #[repr(C)]
        struct Params {
            disable: [u8; 4],
            count: u32,
            /// Whether to leave a running context on the device, and whether to discard work: neither.
            /// The first is quicker, but a context that was disabled so may never run again.
            options: [u8; 8],
            event: u64,
            clients: [u32; MOST_CHANNELS],
            channels: [u32; MOST_CHANNELS],
        }
        channels.chunks(MOST_CHANNELS).try_for_each(|some| {
            let (disable, count, none) = ([disabled.into(), 0, 0, 0], some.len(), [0; MOST_CHANNELS]);
            let mut params = Params {
                disable,
                count: count as u32,
                options: [0; 8],
                event: 0,
                clients: none,
                channels: none,
            };
            params.clients[..count].fill(self.handle);
            params.channels[..count].copy_from_slice(some);
            self.control("stopping or starting channels", subdevice, DISABLE_CHANNELS, params).map(drop)
        })
    }

    /// How often the context of `channel` has been restored on the GPU.
    pub fn switches(self, subdevice: u32, channel: u32) -> Result<u32, Error> {
        const RESTORES: usize = 3;
        self.control("counting context switches", subdevice, GET_SWITCHES, [channel, 0, 0, 0, 0, 0, 0, 0])
            .map(|counts| counts[RESTORES])
    }
}
