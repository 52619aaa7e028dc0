//! The only exports: the functions by which the loader asks for the others.

use crate::objects::Result;
use crate::{appends, devices, kernels, memory, queues, signals};

pub struct Entry {
    pub table: &'static str,
    pub index: usize,
    pub name: &'static str,
    pub function: *const (),
}

pub fn all() -> impl Iterator<Item = &'static Entry> {
    [appends::ENTRIES, devices::ENTRIES, kernels::ENTRIES, memory::ENTRIES, queues::ENTRIES, signals::ENTRIES]
        .into_iter()
        .flatten()
}

pub fn status_of(body: impl FnOnce() -> Result) -> u32 {
    body().map_or_else(|error| error as u32, |()| 0)
}

/// How many functions the table of command lists has in each version of the API, the newest first.
const LIST_FUNCTIONS: [(u32, usize); 7] =
    [(18, 54), (17, 52), (16, 41), (14, 38), (12, 36), (6, 29), (3, 28)];

/// # Safety
/// `functions` must be the table of that name, as `version` defines it.
unsafe fn fill(table: &str, version: u32, functions: *mut *const ()) -> u32 {
    let known = LIST_FUNCTIONS.iter().find(|(since, _)| *since <= version & 0xffff);
    let room = known.map_or(26, |(_, functions)| *functions);
    for entry in all().filter(|entry| entry.table == table && entry.index < room) {
        // SAFETY: the caller's promise. No other table has grown where we fill it.
        unsafe { functions.add(entry.index).write(entry.function) };
    }
    0
}

macro_rules! getters {
    ($($api:ident: $($table:ident)*;)*) => {
        $($(const _: () = {
            #[unsafe(export_name = concat!(stringify!($api), "Get", stringify!($table), "ProcAddrTable"))]
            unsafe extern "C" fn get(version: u32, functions: *mut *const ()) -> u32 {
                let table = match stringify!($api) {
                    "ze" => stringify!($table),
                    "zes" => concat!("Sysman", stringify!($table)),
                    _ => return 0,
                };
                // SAFETY: the loader gives its table for this version.
                unsafe { fill(table, version, functions) }
            }
        };)*)*
    };
}

// The loader passes over a driver that lacks any of these, though most may stay empty.
getters! {
    ze: CommandList CommandListExp CommandQueue Context Device Driver Event EventPool ExecutableGraph Fence
        Global Graph Image Kernel Mem Module ModuleBuildLog PhysicalMem RTASBuilder RTASParallelOperation
        Sampler VirtualMem;
    zer: Global;
    zes: Device Diagnostics Driver Engine FabricPort Fan Firmware Frequency Global Led Memory Overclock
        PerformanceFactor Power Psu Ras Scheduler Standby Temperature;
    zet: CommandList Context Debug Device Kernel Metric MetricGroup MetricQuery MetricQueryPool MetricStreamer
        Module TracerExp;
}
