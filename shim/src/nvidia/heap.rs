//! The user-space driver's requests for device memory, as they lie in the argument of its `ioctl`.

use std::ffi::c_void;
use std::mem::offset_of;

use super::abi::*;
use super::requests::{ALLOCATE, ALLOCATE_PLAIN, FREE};

const HEAP: u32 = request::<NVOS32_PARAMETERS>(NV_ESC_RM_VID_HEAP_CONTROL);

/// Whether a request with this code may get or free device memory.
pub fn may_concern_memory(code: u32) -> bool {
    [ALLOCATE, ALLOCATE_PLAIN, FREE, HEAP].contains(&code)
}

pub enum Request {
    Allocate(Allocation),
    /// It may be any object, with memory under it or not.
    Free {
        client: u32,
        handle: u32,
    },
}

/// Valid for as long as the request is under way. The kernel writes its answers to the same places.
pub struct Allocation {
    pub client: u32,
    pub parent: u32,
    handle: *const u32,
    size: *const u64,
    status: *mut u32,
}

impl Request {
    /// # Safety
    /// `argument` must be the driver's own, for the request `code`, and stay valid while the result is used.
    pub unsafe fn of(code: u32, argument: *mut c_void) -> Option<Self> {
        let at = argument as usize;
        macro_rules! object {
            ($layout:ty) => {{
                let made = argument.cast::<$layout>().read_unaligned();
                let params = made.pAllocParms as usize;
                let is_memory = made.hClass == NV01_MEMORY_LOCAL_USER && params != 0;
                (is_memory && MEMORY_FLAGS.at(params).read_unaligned() & NVOS32_ALLOC_FLAGS_VIRTUAL == 0)
                    .then(|| {
                        Self::Allocate(Allocation {
                            client: made.hRoot,
                            parent: made.hObjectParent,
                            handle: (at + offset_of!($layout, hObjectNew)) as _,
                            size: MEMORY_SIZE.at(params),
                            status: (at + offset_of!($layout, status)) as _,
                        })
                    })
            }};
        }
        // SAFETY: the caller's promise. The code carries the size of the structure, and the class says what its
        // parameters are.
        unsafe {
            match code {
                ALLOCATE => object!(NVOS64_PARAMETERS),
                ALLOCATE_PLAIN => object!(NVOS21_PARAMETERS),
                FREE => {
                    let freed = argument.cast::<NVOS00_PARAMETERS>().read_unaligned();
                    Some(Self::Free { client: freed.hRoot, handle: freed.hObjectOld })
                }
                HEAP => Self::of_heap(argument.cast::<NVOS32_PARAMETERS>().read_unaligned(), at),
                _ => None,
            }
        }
    }

    /// # Safety
    /// `heap` must lie at `at`.
    unsafe fn of_heap(heap: NVOS32_PARAMETERS, at: usize) -> Option<Self> {
        // SAFETY: the caller's promise, and the structure has room for each.
        let [flags, attributes, freed] =
            [HEAP_FLAGS, HEAP_ATTRIBUTES, HEAP_FREED].map(|field| unsafe { field.at(at).read_unaligned() });
        let is_on_device = flags & NVOS32_ALLOC_FLAGS_VIRTUAL == 0 && is_vidmem(attributes);
        match heap.function {
            NVOS32_FUNCTION_ALLOC_SIZE if is_on_device => Some(Self::Allocate(Allocation {
                client: heap.hRoot,
                parent: heap.hObjectParent,
                handle: HEAP_HANDLE.at(at),
                size: HEAP_SIZE.at(at),
                status: (at + offset_of!(NVOS32_PARAMETERS, status)) as _,
            })),
            NVOS32_FUNCTION_FREE => Some(Self::Free { client: heap.hRoot, handle: freed }),
            _ => None,
        }
    }
}

impl Allocation {
    /// What is asked for, and afterwards what has been given.
    pub fn bytes(&self) -> u64 {
        // SAFETY: the request is under way.
        unsafe { self.size.read_unaligned() }
    }

    /// The new object's handle, or the kernel's error.
    pub fn answer(&self) -> Result<u32, u32> {
        // SAFETY: the request is under way.
        match unsafe { (self.status.read_unaligned(), self.handle.read_unaligned()) } {
            (0, handle) => Ok(handle),
            (error, _) => Err(error),
        }
    }

    /// Takes an error back, so that the request can be made again.
    pub fn renew(&self) {
        // SAFETY: the request is under way, and this is an output of it.
        unsafe { self.status.write_unaligned(0) };
    }

    /// Answers as the kernel does when the device is full.
    pub fn refuse(&self) {
        // SAFETY: the request is under way, and this is an output of it.
        unsafe { self.status.write_unaligned(NV_ERR_NO_MEMORY) };
    }
}
