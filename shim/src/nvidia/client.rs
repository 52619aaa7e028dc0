//! Our own requests to the kernel. All are unprivileged, and concern only this process's objects.

use std::ffi::{CStr, c_int, c_ulong, c_void};

use sched_core::backend::Error;

use super::abi::*;
use crate::interpose::Next;

pub type Uuid = [u8; 16];

pub static IOCTL: Next = Next::new(c"ioctl");

/// The `ioctl` that ours hides.
///
/// # Safety
/// `argument` must be what `request` calls for.
pub unsafe fn ioctl(descriptor: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    type Ioctl = unsafe extern "C-unwind" fn(c_int, c_ulong, ...) -> c_int;
    // SAFETY: the C library defines `ioctl`, with this signature.
    unsafe { std::mem::transmute::<usize, Ioctl>(IOCTL.address())(descriptor, request, argument) }
}

/// The first error, once all of `attempts` have been made: one that fails must not keep the others stopped.
pub fn try_all(attempts: impl Iterator<Item = Result<(), Error>>) -> Result<(), Error> {
    attempts.collect::<Vec<_>>().into_iter().collect()
}

/// One of the user-space driver's connections to the kernel.
#[derive(Clone, Copy)]
pub struct Client {
    pub descriptor: c_int,
    pub handle: u32,
}

/// How often a group has been put on the GPU, and how often it was taken off in the middle of a kernel. Both wrap.
pub struct Counts {
    pub switches: u32,
    pub preemptions: u32,
    /// Whether it has been put there once more than it has been taken off.
    pub is_resident: bool,
}

impl Client {
    /// # Safety
    /// Any address in `argument` must be valid for the request `number`.
    unsafe fn send<T: Layout>(self, name: &'static str, number: u32, mut argument: T) -> Result<T, Error> {
        // SAFETY: the caller's promise, and the request's code tells the kernel the size of the argument.
        match unsafe { ioctl(self.descriptor, request::<T>(number).into(), (&raw mut argument).cast()) } {
            0 => Ok(argument),
            _ => Err(Error::Driver(
                name,
                -i64::from(std::io::Error::last_os_error().raw_os_error().unwrap_or(0)),
            )),
        }
    }

    /// The kernel refuses parameters of another size than it expects.
    fn control<T: Layout>(
        self,
        name: &'static str,
        object: u32,
        cmd: u32,
        mut params: T,
    ) -> Result<T, Error> {
        let control = NVOS54_PARAMETERS {
            hClient: self.handle,
            hObject: object,
            cmd,
            params: &raw mut params as u64,
            paramsSize: size_of::<T>() as u32,
            ..Layout::zeroed()
        };
        // SAFETY: the structure points at `paramsSize` bytes, for which any value is valid.
        match unsafe { self.send(name, NV_ESC_RM_CONTROL, control) }?.status {
            0 => Ok(params),
            status => Err(Error::Driver(name, status.into())),
        }
    }

    /// The first number of the kernel driver's version. This request is the same in all releases, but those up to
    /// 525 leave the answer empty.
    pub fn release(self) -> Result<Option<u32>, Error> {
        let query = nv_ioctl_rm_api_version_t { cmd: NV_RM_API_VERSION_CMD_QUERY, ..Layout::zeroed() };
        // SAFETY: the structure holds no address.
        let answer =
            unsafe { self.send("asking for the driver's release", NV_ESC_CHECK_VERSION_STR, query) }?;
        let version =
            CStr::from_bytes_until_nul(&answer.versionString).ok().and_then(|text| text.to_str().ok());
        Ok(version.and_then(|version| version.split('.').next()?.parse().ok()))
    }

    pub fn card_uuid(self, subdevice: u32) -> Result<Uuid, Error> {
        let flags = NV2080_GPU_CMD_GPU_GET_GID_FLAGS_FORMAT_BINARY;
        let params = NV2080_CTRL_GPU_GET_GID_INFO_PARAMS { flags, ..Layout::zeroed() };
        Ok(self.control("reading the GPU's UUID", subdevice, NV2080_CTRL_CMD_GPU_GET_GID_INFO, params)?.data
            [0])
    }

    pub fn instance_uuid(self, instance: u32) -> Result<Uuid, Error> {
        let params = NVC638_CTRL_GET_UUID_PARAMS::zeroed();
        Ok(self.control("reading a MIG instance's UUID", instance, NVC638_CTRL_CMD_GET_UUID, params)?.uuid)
    }

    /// What the kernel has on record, which need not be what the hardware does.
    pub fn slice(self, group: u32) -> Result<u64, Error> {
        let params = NVA06C_CTRL_TIMESLICE_PARAMS::zeroed();
        Ok(self.control("reading the time slice", group, NVA06C_CTRL_CMD_GET_TIMESLICE, params)?.timesliceUs)
    }

    /// A slice that is not on record afterwards has been dropped on the way. One that is may still have no effect,
    /// which only [`Self::counts`] can show.
    pub fn set_slice(self, group: u32, micros: u64) -> Result<(), Error> {
        const NAME: &str = "setting the time slice";
        let params = NVA06C_CTRL_TIMESLICE_PARAMS { timesliceUs: micros };
        self.control(NAME, group, NVA06C_CTRL_CMD_SET_TIMESLICE, params)?;
        if self.slice(group).is_ok_and(|read| read != micros) { Err(Error::Ignored(NAME)) } else { Ok(()) }
    }

    /// Disabling preempts what runs, and returns once it has been saved. `bOnlyDisableScheduling` would be quicker,
    /// but a context that was disabled so may never run again.
    pub fn set_disabled(self, subdevice: u32, channels: &[u32], disabled: bool) -> Result<(), Error> {
        const NAME: &str = "stopping or starting channels";
        let set = |some: &[u32]| {
            let mut params = NV2080_CTRL_FIFO_DISABLE_CHANNELS_PARAMS::zeroed();
            (params.bDisable, params.numChannels) = (disabled.into(), some.len() as u32);
            params.hClientList[..some.len()].fill(self.handle);
            params.hChannelList[..some.len()].copy_from_slice(some);
            self.control(NAME, subdevice, NV2080_CTRL_CMD_FIFO_DISABLE_CHANNELS, params).map(drop)
        };
        try_all(channels.chunks(MOST_CHANNELS).map(set))
    }

    /// Whether the hardware can stop a channel's kernels at any instruction. If it cannot, disabling the channels waits
    /// for the running kernel, and ends the context if that takes too long.
    pub fn is_preemptible(self, subdevice: u32, channel: u32) -> bool {
        let params = NV2080_CTRL_GR_GET_CTXSW_MODES_PARAMS { hChannel: channel, ..Layout::zeroed() };
        self.control("reading the preemption mode", subdevice, NV2080_CTRL_CMD_GR_GET_CTXSW_MODES, params)
            .is_ok_and(|modes| modes.cilpPreemptMode == NV2080_CTRL_SET_CTXSW_PREEMPTION_MODE_COMPUTE_CILP)
    }

    /// For a channel that is in a group, the control wants the group's handle.
    pub fn counts(self, subdevice: u32, group: u32) -> Result<Counts, Error> {
        const NAME: &str = "counting context switches";
        let params = NV2080_CTRL_GR_GET_CTXSW_STATS_PARAMS { hChannel: group, ..Layout::zeroed() };
        let counts = self.control(NAME, subdevice, NV2080_CTRL_CMD_GR_GET_CTXSW_STATS, params)?;
        Ok(Counts {
            is_resident: counts.restoreCnt != counts.saveCnt,
            switches: counts.restoreCnt,
            preemptions: counts.ctaSaveCnt.wrapping_add(counts.cilpSaveCnt),
        })
    }
}
