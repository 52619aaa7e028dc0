//! What the user-space driver's own requests to the kernel tell us.
//!
//! The code of a request carries the size of its structure, so one of another size is not read at all.

use std::ffi::c_void;

use super::abi::*;

pub const FREE: u32 = request::<NVOS00_PARAMETERS>(NV_ESC_RM_FREE);
const CONTROL: u32 = request::<NVOS54_PARAMETERS>(NV_ESC_RM_CONTROL);
pub const ALLOCATE: u32 = request::<NVOS64_PARAMETERS>(NV_ESC_RM_ALLOC);
pub const ALLOCATE_PLAIN: u32 = request::<NVOS21_PARAMETERS>(NV_ESC_RM_ALLOC);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Device,
    Subdevice,
    /// A MIG instance is a compute instance, which lies in a GPU instance.
    GpuInstance,
    ComputeInstance,
    Group,
    Channel,
    /// What lets a channel run kernels, and what lets it draw.
    Compute,
    Graphics,
}

impl Class {
    fn of(number: u32) -> Option<Self> {
        // Each generation of chips has classes of its own, which end in the same byte.
        let family = (0xa000..=0xffff).contains(&number).then_some(number as u8);
        Some(match (number, family) {
            (NV01_DEVICE_0, _) => Self::Device,
            (NV20_SUBDEVICE_0, _) => Self::Subdevice,
            (AMPERE_SMC_PARTITION_REF, _) => Self::GpuInstance,
            (AMPERE_SMC_EXEC_PARTITION_REF, _) => Self::ComputeInstance,
            (KEPLER_CHANNEL_GROUP_A, _) => Self::Group,
            (_, Some(0x6f)) => Self::Channel,
            (_, Some(0xc0)) => Self::Compute,
            (_, Some(0x97)) => Self::Graphics,
            _ => return None,
        })
    }
}

#[derive(Clone, Copy)]
pub struct Object {
    pub client: u32,
    pub parent: u32,
    pub handle: u32,
    pub class: Class,
}

/// What a request has done, of the things that we follow.
pub enum Change {
    Made(Object),
    /// The channels of a group may run from now on.
    Scheduled {
        client: u32,
        group: u32,
    },
    Sliced {
        client: u32,
        group: u32,
        micros: u64,
    },
}

impl Change {
    /// # Safety
    /// The kernel must have accepted `argument` for `request`.
    pub unsafe fn of(request: u32, argument: *const c_void) -> Option<Self> {
        macro_rules! made {
            ($layout:ty) => {{
                // SAFETY: the caller's promise, and the request has this size.
                let made = unsafe { argument.cast::<$layout>().read_unaligned() };
                let (client, parent, handle) = (made.hRoot, made.hObjectParent, made.hObjectNew);
                let class = Class::of(made.hClass).filter(|_| made.status == 0)?;
                Some(Self::Made(Object { client, parent, handle, class }))
            }};
        }
        match request {
            ALLOCATE => made!(NVOS64_PARAMETERS),
            ALLOCATE_PLAIN => made!(NVOS21_PARAMETERS),
            // SAFETY: as above.
            CONTROL => unsafe { Self::of_control(argument.cast::<NVOS54_PARAMETERS>().read_unaligned()) },
            _ => None,
        }
    }

    /// # Safety
    /// The kernel must have accepted `control`.
    unsafe fn of_control(control: NVOS54_PARAMETERS) -> Option<Self> {
        let (client, group) = (control.hClient, control.hObject);
        let slice = control.params as *const NVA06C_CTRL_TIMESLICE_PARAMS;
        let has_slice =
            control.paramsSize as usize == size_of::<NVA06C_CTRL_TIMESLICE_PARAMS>() && !slice.is_null();
        match (control.cmd, control.status) {
            (NVA06C_CTRL_CMD_GPFIFO_SCHEDULE, 0) => Some(Self::Scheduled { client, group }),
            (NVA06C_CTRL_CMD_SET_TIMESLICE, 0) if has_slice => {
                // SAFETY: a control that succeeded had `paramsSize` bytes of parameters.
                Some(Self::Sliced { client, group, micros: unsafe { slice.read_unaligned() }.timesliceUs })
            }
            _ => None,
        }
    }
}
