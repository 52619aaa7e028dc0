//! The kernel's objects of device memory, and the request that makes one.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::Mutex;

use standin_device::books::{Charge, Kind};
use standin_device::heap::PAGE;
use standin_device::machine::violation;

use crate::kernel;
use crate::settings::SETTINGS;

/// `NV01_MEMORY_LOCAL_USER`.
const LOCAL_MEMORY: u32 = 0x40;
const NO_MEMORY: u32 = 0x51;

/// Each object's client, and its entry in the books.
static OBJECTS: Mutex<BTreeMap<u32, (u32, Charge)>> = Mutex::new(BTreeMap::new());

/// `NV_MEMORY_ALLOCATION_PARAMS`.
#[repr(C)]
#[derive(Default)]
pub struct Parameters {
    before: [u64; 8],
    size: usize,
    after: [u64; 7],
}

impl Parameters {
    pub fn new(size: usize) -> Self {
        Self { size, ..Self::default() }
    }
}

/// `NVOS64_PARAMETERS`.
#[repr(C)]
pub struct Allocation {
    client: u32,
    parent: u32,
    handle: u32,
    class: u32,
    parameters: *mut Parameters,
    rights: usize,
    /// The size of the parameters, which older releases lack; then the flags and the status.
    rest: [u32; 4],
}

impl Allocation {
    pub fn new(parent: u32, handle: u32, class: u32) -> Self {
        let client = kernel::client_of(parent);
        Self { client, parent, handle, class, parameters: ptr::null_mut(), rights: 0, rest: [0; 4] }
    }

    pub fn of_memory(device: u32, handle: u32, parameters: &mut Parameters) -> Self {
        Self { parameters, ..Self::new(device, handle, LOCAL_MEMORY) }
    }

    fn status(&mut self) -> &mut u32 {
        &mut self.rest[if SETTINGS.has_old_layouts() { 1 } else { 2 }]
    }

    pub fn has_succeeded(&mut self) -> bool {
        let status = *self.status();
        if !matches!(status, 0 | NO_MEMORY) {
            violation(&format!("memory was refused with the status {status:#x}"));
        }
        status == 0
    }
}

/// Objects of other classes are made before their request, which only tells of them.
///
/// # Safety
/// The parameters must be those of the class.
pub unsafe fn allocate(request: &mut Allocation) {
    if request.class != LOCAL_MEMORY {
        return;
    }
    // SAFETY: the caller's promise.
    let size = unsafe { &mut (*request.parameters).size };
    let rounded = size.checked_next_multiple_of(PAGE).unwrap_or(usize::MAX);
    match Charge::new(kernel::gpu_of(request.parent), Kind::Resident, rounded) {
        Ok(charge) => {
            *size = rounded;
            OBJECTS.lock().unwrap().insert(request.handle, (request.client, charge));
        }
        Err(_) => *request.status() = NO_MEMORY,
    }
}

/// Frees one object, or with a client's handle all of that client's.
pub fn free(client: u32, handle: u32) {
    let mut objects = OBJECTS.lock().unwrap();
    if handle == client {
        objects.retain(|_, (owner, _)| *owner != client);
    } else {
        objects.remove(&handle);
    }
}
