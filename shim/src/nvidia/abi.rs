//! The numbers and layouts of the kernel driver's interface, under NVIDIA's own names.
//!
//! `releases.tsv` says what each release defines for them, and the tests hold every row here to that. To add one,
//! add its name there too and run `scripts/nvidia-facts`.
#![allow(non_camel_case_types, non_snake_case, reason = "the names are NVIDIA's")]

use std::marker::PhantomData;

/// A structure that holds only integers, so that any bytes are a value of it.
pub trait Layout: Copy {
    fn zeroed() -> Self {
        // SAFETY: only `layouts!` implements the trait, for structures of integers.
        unsafe { std::mem::zeroed() }
    }
}

macro_rules! numbers {
    ($($name:ident = $value:literal;)*) => {
        $(pub const $name: u32 = $value;)*
        #[cfg(test)]
        pub const NUMBERS: &[(&str, u32)] = &[$((stringify!($name), $name)),*];
    };
}

macro_rules! layouts {
    ($($name:ident { $($field:ident: $type:ty),* $(,)? })*) => {
        $(
            #[derive(Clone, Copy)]
            #[repr(C)]
            pub struct $name { $(pub $field: $type),* }
            impl Layout for $name {}
        )*
        /// Each with its size, and the offset and size of each field.
        #[cfg(test)]
        pub const LAYOUTS: &[(&str, usize, &[(&str, usize, usize)])] = &[$((
            stringify!($name),
            size_of::<$name>(),
            &[$((stringify!($field), std::mem::offset_of!($name, $field), size_of::<$type>())),*],
        )),*];
    };
}

/// A field of a structure that is not the same in all releases, or lies in a union.
#[derive(Clone, Copy)]
pub struct Field<T>(usize, PhantomData<T>);

impl<T> Field<T> {
    pub fn at(self, structure: usize) -> *const T {
        (structure + self.0) as _
    }
}

macro_rules! fields {
    ($($name:ident: $type:ty = $at:literal, $theirs:literal;)*) => {
        $(pub const $name: Field<$type> = Field($at, PhantomData);)*
        #[cfg(test)]
        pub const FIELDS: &[(&str, usize, usize)] = &[$(($theirs, $at, size_of::<$type>())),*];
    };
}

numbers! {
    // Requests.
    NV_IOCTL_MAGIC = 0x46;
    NV_ESC_RM_FREE = 0x29;
    NV_ESC_RM_CONTROL = 0x2a;
    NV_ESC_RM_ALLOC = 0x2b;
    NV_ESC_RM_VID_HEAP_CONTROL = 0x4a;
    NV_ESC_CHECK_VERSION_STR = 0xd2;
    NV_RM_API_VERSION_CMD_QUERY = 0x32;

    // Classes.
    NV01_MEMORY_LOCAL_USER = 0x40;
    NV01_DEVICE_0 = 0x80;
    NV20_SUBDEVICE_0 = 0x2080;
    KEPLER_CHANNEL_GROUP_A = 0xa06c;
    AMPERE_SMC_PARTITION_REF = 0xc637;
    AMPERE_SMC_EXEC_PARTITION_REF = 0xc638;

    // Memory.
    NVOS32_FUNCTION_ALLOC_SIZE = 2;
    NVOS32_FUNCTION_FREE = 3;
    NVOS32_ALLOC_FLAGS_VIRTUAL = 0x8_0000;
    NV_ERR_NO_MEMORY = 0x51;

    // Controls.
    NVA06C_CTRL_CMD_GPFIFO_SCHEDULE = 0xa06c_0101;
    NVA06C_CTRL_CMD_SET_TIMESLICE = 0xa06c_0103;
    NVA06C_CTRL_CMD_GET_TIMESLICE = 0xa06c_0104;
    NV2080_CTRL_CMD_GPU_GET_GID_INFO = 0x2080_014a;
    NV2080_GPU_CMD_GPU_GET_GID_FLAGS_FORMAT_BINARY = 2;
    NV2080_CTRL_CMD_FIFO_DISABLE_CHANNELS = 0x2080_110b;
    NV2080_CTRL_FIFO_DISABLE_CHANNELS_MAX_ENTRIES = 64;
    NV2080_CTRL_CMD_GR_GET_CTXSW_STATS = 0x2080_1215;
    NV2080_CTRL_CMD_GR_GET_CTXSW_MODES = 0x2080_1235;
    NV2080_CTRL_SET_CTXSW_PREEMPTION_MODE_COMPUTE_CILP = 2;
    NVC638_CTRL_CMD_GET_UUID = 0xc638_0101;
}

pub const MOST_CHANNELS: usize = NV2080_CTRL_FIFO_DISABLE_CHANNELS_MAX_ENTRIES as usize;

layouts! {
    // To free an object, to allocate one in either form, and to control one.
    NVOS00_PARAMETERS { hRoot: u32, hObjectParent: u32, hObjectOld: u32, status: u32 }
    NVOS21_PARAMETERS {
        hRoot: u32, hObjectParent: u32, hObjectNew: u32, hClass: u32, pAllocParms: u64, paramsSize: u32, status: u32,
    }
    NVOS64_PARAMETERS {
        hRoot: u32, hObjectParent: u32, hObjectNew: u32, hClass: u32, pAllocParms: u64, pRightsRequested: u64,
        paramsSize: u32, flags: u32, status: u32,
    }
    NVOS54_PARAMETERS { hClient: u32, hObject: u32, cmd: u32, flags: u32, params: u64, paramsSize: u32, status: u32 }
    NVOS32_PARAMETERS {
        hRoot: u32, hObjectParent: u32, function: u32, hVASpace: u32, ivcHeapNumber: i16, status: u32, total: u64,
        free: u64, data: [u64; 18],
    }
    nv_ioctl_rm_api_version_t { cmd: u32, reply: u32, versionString: [u8; 64] }

    // The controls' parameters.
    NVA06C_CTRL_TIMESLICE_PARAMS { timesliceUs: u64 }
    NV2080_CTRL_GPU_GET_GID_INFO_PARAMS { index: u32, flags: u32, length: u32, data: [[u8; 16]; 16] }
    NV2080_CTRL_FIFO_DISABLE_CHANNELS_PARAMS {
        bDisable: u8, numChannels: u32, bOnlyDisableScheduling: u8, bRewindGpPut: u8, pRunlistPreemptEvent: u64,
        hClientList: [u32; MOST_CHANNELS], hChannelList: [u32; MOST_CHANNELS],
    }
    NV2080_CTRL_GR_GET_CTXSW_STATS_PARAMS {
        hChannel: u32, flags: u32, saveCnt: u32, restoreCnt: u32, wfiSaveCnt: u32, ctaSaveCnt: u32, cilpSaveCnt: u32,
        gfxpSaveCnt: u32,
    }
    NV2080_CTRL_GR_GET_CTXSW_MODES_PARAMS {
        hChannel: u32, zcullMode: u32, pmMode: u32, smpcMode: u32, cilpPreemptMode: u32, gfxpPreemptMode: u32,
    }
    NVC638_CTRL_GET_UUID_PARAMS { uuid: [u8; 16], uuidStr: [u8; 41] }
}

fields! {
    MEMORY_FLAGS: u32 = 8, "NV_MEMORY_ALLOCATION_PARAMS.flags";
    MEMORY_SIZE: u64 = 64, "NV_MEMORY_ALLOCATION_PARAMS.size";
    HEAP_HANDLE: u32 = 44, "NVOS32_PARAMETERS.data.AllocSize.hMemory";
    HEAP_FLAGS: u32 = 52, "NVOS32_PARAMETERS.data.AllocSize.flags";
    HEAP_ATTRIBUTES: u32 = 56, "NVOS32_PARAMETERS.data.AllocSize.attr";
    HEAP_SIZE: u64 = 88, "NVOS32_PARAMETERS.data.AllocSize.size";
    HEAP_FREED: u32 = 44, "NVOS32_PARAMETERS.data.Free.hMemory";
}

/// Whether `NVOS32_ATTR_LOCATION`, which is bits 25 and 26, is `NVOS32_ATTR_LOCATION_VIDMEM`.
pub fn is_vidmem(attributes: u32) -> bool {
    attributes >> 25 & 3 == 0
}

/// The code for `ioctl` of a request whose argument is a `T`, which the kernel reads and writes.
pub const fn request<T: Layout>(number: u32) -> u32 {
    0b11 << 30 | (size_of::<T>() as u32) << 16 | NV_IOCTL_MAGIC << 8 | number
}
