//! What the driver would keep for an allocation of its own, and we keep for ours.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::cuda::driver::DevicePointer;

#[derive(Clone, Copy)]
pub struct Traits {
    pub id: u64,
    pub is_synchronous: bool,
    pub exported: Option<Exported>,
}

impl Default for Traits {
    fn default() -> Self {
        /// The driver counts its own from one.
        static NEXT_ID: AtomicU64 = AtomicU64::new(1 << 48);
        Self { id: NEXT_ID.fetch_add(1, Relaxed), is_synchronous: false, exported: None }
    }
}

/// `CUipcMemHandle`, as we fill it in. It is also the request on the socket.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct Exported {
    pub magic: u64,
    /// That of the exporter's socket.
    pub name: u64,
    /// Only for messages.
    pub pid: u64,
    pub address: DevicePointer,
    pub token: [u64; 2],
    /// In a request, how many bytes of the allocation the importer has already.
    pub offset: u64,
    pub unused: u64,
}
