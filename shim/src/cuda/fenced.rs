//! The functions that are hooked only to wait at [the fence](super::swap::guards). They are given device memory, or may have
//! the driver allocate some, and then must not meet the full card that a job has left. Nothing here frees or destroys.
//!
//! Each has at most six arguments, all integers or addresses. Those travel in registers, so one hook serves all the functions,
//! and each adds only a jump for each of its entries. Any other is a row of [`super::hooks`].
#![allow(
    non_snake_case,
    non_camel_case_types,
    clippy::enum_variant_names,
    reason = "the names are the driver's"
)]

use std::arch::naked_asm;

use super::driver::{LIBRARY, Status};
use super::swap::guards;
use crate::interpose::{ENTRIES, Entry, Missing, Symbol};

// A thunk has its number, `function * ENTRIES + entry`, put where an `Entry` travels.
#[cfg(target_arch = "x86_64")]
macro_rules! code {
    (thunk) => {
        "endbr64; mov eax, {first} + \\entry; jmp {next}"
    };
    (relay) => {
        "movd xmm0, eax; jmp {hook}"
    };
}
#[cfg(target_arch = "aarch64")]
macro_rules! code {
    (thunk) => {
        "hint #34; mov w9, #({first} + \\entry); b {next}"
    };
    (relay) => {
        "fmov s0, w9; b {hook}"
    };
}
const THUNK_BYTES: usize = if cfg!(target_arch = "x86_64") { 14 } else { 12 };

macro_rules! fenced {
    ($($name:ident)*) => {
        enum Number {
            $($name),*
        }

        $(#[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name() {
            naked_asm!(
                ".irp entry, 0, 1, 2",
                code!(thunk),
                ".endr",
                first = const Number::$name as usize * ENTRIES,
                next = sym relay,
            )
        })*

        pub static SYMBOLS: [Symbol; [$(Number::$name),*].len()] =
            [$(Symbol::new(concat!(stringify!($name), "\0"), LIBRARY, entries($name as *const ()))),*];
    };
}

const fn entries(export: *const ()) -> [*const (); ENTRIES] {
    [export, export.wrapping_byte_add(THUNK_BYTES), export.wrapping_byte_add(2 * THUNK_BYTES)]
}

#[unsafe(naked)]
unsafe extern "C-unwind" fn relay() {
    naked_asm!(code!(relay), hook = sym hook)
}

unsafe extern "C-unwind" fn hook(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
    thunk: Entry,
) -> Status {
    type Real = unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize, usize) -> Status;
    let target = SYMBOLS[thunk.number() / ENTRIES].target(thunk.number() % ENTRIES);
    if target == 0 {
        return Status::MISSING;
    }
    let _pass = guards::fenced();
    // SAFETY: the function gets the caller's registers, and reads only those of its own arguments.
    unsafe { std::mem::transmute::<usize, Real>(target)(a, b, c, d, e, f) }
}

fenced! {
    // Addresses.
    cuMemGetLocationInfo cuMemAdvise cuMemAdvise_v2 cuMemRangeGetAttribute cuMemRangeGetAttributes
    cuMemPoolExportPointer

    // Graphs.
    cuGraphAddKernelNode cuGraphAddKernelNode_v2 cuGraphKernelNodeSetParams cuGraphKernelNodeSetParams_v2
    cuGraphExecKernelNodeSetParams cuGraphExecKernelNodeSetParams_v2 cuGraphKernelNodeSetAttribute
    cuGraphKernelNodeCopyAttributes
    cuGraphAddMemcpyNode cuGraphMemcpyNodeSetParams cuGraphExecMemcpyNodeSetParams
    cuGraphAddMemsetNode cuGraphMemsetNodeSetParams cuGraphExecMemsetNodeSetParams
    cuGraphAddBatchMemOpNode cuGraphBatchMemOpNodeSetParams cuGraphExecBatchMemOpNodeSetParams
    cuGraphAddChildGraphNode cuGraphExecChildGraphNodeSetParams cuGraphAddMemFreeNode
    cuGraphNodeSetParams cuGraphNodeSetParams_v2 cuGraphExecNodeSetParams cuGraphNodeSetEnabled
    cuGraphClone cuGraphConditionalHandleCreate cuGraphExecUpdate cuGraphExecUpdate_v2
    cuGraphInstantiate cuGraphInstantiate_v2 cuGraphInstantiateWithFlags

    // Textures, surfaces and tensor maps.
    cuTexObjectCreate cuSurfObjectCreate cuTexRefSetAddress cuTexRefSetAddress_v2
    cuTexRefSetAddress2D cuTexRefSetAddress2D_v2 cuTexRefSetAddress2D_v3
    cuTensorMapReplaceAddress cuTensorMapSetAllocationClass

    // Code and its variables, which the driver loads when they are first needed.
    cuModuleLoad cuModuleLoadData cuModuleLoadDataEx cuModuleLoadFatBinary cuModuleGetFunction
    cuModuleEnumerateFunctions cuModuleGetGlobal cuModuleGetGlobal_v2 cuModuleGetTexRef cuModuleGetSurfRef
    cuLibraryGetKernel cuLibraryEnumerateKernels cuLibraryGetModule cuLibraryGetGlobal cuLibraryGetManaged
    cuLibraryGetUnifiedFunction
    cuKernelGetFunction cuKernelGetAttribute cuKernelSetAttribute cuKernelSetCacheConfig
    cuKernelGetParamInfo cuKernelGetParamCount
    cuFuncLoad cuFuncGetAttribute cuFuncSetAttribute cuFuncSetCacheConfig cuFuncSetSharedMemConfig
    cuFuncGetParamInfo cuFuncGetParamCount
    cuOccupancyMaxActiveBlocksPerMultiprocessor cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags
    cuOccupancyMaxPotentialBlockSize cuOccupancyAvailableDynamicSMemPerBlock
    cuOccupancyMaxPotentialClusterSize cuOccupancyMaxActiveClusters

    // Stacks and heaps, events, and the page tables for memory that is elsewhere.
    cuCtxSetLimit cuEventCreate cuIpcGetEventHandle
    cuMemHostAlloc cuMemAllocHost cuMemAllocHost_v2 cuMemHostRegister cuMemHostRegister_v2
    cuMemImportFromShareableHandle cuMemPoolImportPointer cuMemPoolSetAccess
    cuImportExternalMemory cuExternalMemoryGetMappedBuffer cuExternalMemoryGetMappedMipmappedArray
    cuImportExternalSemaphore
}
