//! The kernels of `kernels.spv` on an immediate list or a command queue.

use std::cell::RefCell;
use std::ffi::{CStr, c_char};
use std::ptr::{null, null_mut};

use anyhow::{Context, Result};

use super::loader::{Desc, WAYS, all, desc, find, properties, version};
use crate::doctor::probe::library::{Handle, Library};
use crate::doctor::probe::queue::{ITEMS_PER_UNIT, Queue};

/// The words of SPIR-V must be aligned.
#[repr(C, align(4))]
struct Aligned<T: ?Sized>(T);
static SPIR_V: &Aligned<[u8]> = &Aligned(*include_bytes!("../kernels.spv"));

/// `ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES`
const GROUP_PROPERTIES: u32 = 0x6;
/// `ZE_STRUCTURE_TYPE_CONTEXT_DESC`
const CONTEXT: u32 = 0xd;
/// `ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC`
const QUEUE: u32 = 0xe;
/// `ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC`
const LIST: u32 = 0xf;
/// `ZE_STRUCTURE_TYPE_EVENT_POOL_DESC`
const POOL: u32 = 0x10;
/// `ZE_STRUCTURE_TYPE_EVENT_DESC`
const EVENT: u32 = 0x11;
/// `ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC`
const DEVICE_MEMORY: u32 = 0x15;
/// `ZE_STRUCTURE_TYPE_MODULE_DESC`
const MODULE: u32 = 0x1b;
/// `ZE_STRUCTURE_TYPE_KERNEL_DESC`
const KERNEL: u32 = 0x1d;
/// `ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE`
const COMPUTES: u32 = 1;
/// `ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS`
const ASYNCHRONOUS: u32 = 2;
/// `ZE_EVENT_POOL_FLAG_HOST_VISIBLE`
const HOST_VISIBLE: u32 = 1;
/// `ZE_EVENT_SCOPE_FLAG_HOST`
const HOST_SCOPE: u32 = 4;
/// The flag for lists that are in order, and the version that brought it.
const IN_ORDER: (u32, (u32, u32)) = (2, (1, 7));

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Group {
    flags: u32,
    _limits: [usize; 2],
}

/// The format, which for SPIR-V is zero, then the size and the place of the code, and no options.
#[repr(C)]
struct Code(u32, usize, *const u8, [usize; 2]);

/// No flags, and a kernel's name.
#[repr(C)]
struct Name(u32, *const c_char);

struct Kernels {
    loader: Library,
    context: Handle,
    device: Handle,
    ordinal: u32,
    is_immediate: bool,
    /// The immediate list, or the command queue.
    queue: Handle,
    empty: Handle,
    churn: Handle,
    groups: u32,
    /// Signalled when an immediate list has finished.
    finished: Handle,
    /// The regular lists that are in use, and those that are free.
    lists: RefCell<[Vec<Handle>; 2]>,
}

/// The handle that `create` writes.
fn made(create: impl FnOnce(*mut Handle) -> Result<()>) -> Result<Handle> {
    let mut handle = null_mut();
    create(&mut handle).map(|()| handle)
}

/// # Safety
/// The kernel's parameter at `index` must be a `T`.
unsafe fn set_argument<T>(loader: Library, kernel: Handle, index: u32, value: T) -> Result<()> {
    let (bytes, value) = (size_of::<T>(), (&raw const value).cast());
    // SAFETY: the caller's promise, and the driver copies the value.
    unsafe {
        call!(loader, zeKernelSetArgumentValue(
            kernel => Handle, index => u32, bytes => usize, value => *const u8
        ))
    }
}

/// # Safety
/// The context and the device must be live.
unsafe fn allocate(loader: Library, context: Handle, device: Handle, bytes: usize) -> Result<Handle> {
    // SAFETY: the caller's promise, and the structure is laid out as its type says.
    made(|out| unsafe {
        call!(loader, zeMemAllocDevice(
            context => Handle, &desc(DEVICE_MEMORY, [0; 2]) => *const Desc<[u32; 2]>, bytes => usize,
            4 => usize, device => Handle, out => *mut Handle
        ))
    })
}

/// The kernels `empty` and `churn`, ready to launch, and how many groups of the latter fill the device.
unsafe fn build(loader: Library, context: Handle, device: Handle) -> Result<(Handle, Handle, u32)> {
    let units = properties(loader, device).map(|device| device.slices * device.subslices_per_slice)?;
    let (items, [mut group, mut y, mut z]) = (units.max(1) * ITEMS_PER_UNIT as u32, [1; 3]);
    let code = desc(MODULE, Code(0, SPIR_V.0.len(), SPIR_V.0.as_ptr(), [0; 2]));
    // SAFETY: the caller vouches for the context and the device, and the rest come from the calls before.
    unsafe {
        let module = made(|out| {
            call!(loader, zeModuleCreate(
                context => Handle, device => Handle, &code => *const Desc<Code>, out => *mut Handle,
                null_mut() => *mut Handle
            ))
        })?;
        let kernel = |name: &CStr| {
            made(|out| {
                call!(loader, zeKernelCreate(
                    module => Handle, &desc(KERNEL, Name(0, name.as_ptr())) => *const Desc<Name>,
                    out => *mut Handle
                ))
            })
        };
        let (empty, churn) = (kernel(c"empty")?, kernel(c"churn")?);
        call!(loader, zeKernelSuggestGroupSize(
            churn => Handle, items => u32, 1 => u32, 1 => u32, &mut group => *mut u32, &mut y => *mut u32,
            &mut z => *mut u32
        ))?;
        for (kernel, group) in [(empty, 1), (churn, group)] {
            call!(loader, zeKernelSetGroupSize(kernel => Handle, group => u32, 1 => u32, 1 => u32))?;
        }
        let data = allocate(loader, context, device, 4 * (items as usize + 1))?;
        set_argument(loader, churn, 0, data)?;
        set_argument(loader, churn, 1, 1_u32)?;
        set_argument(loader, churn, 3, data.wrapping_byte_add(4 * items as usize))?;
        Ok((empty, churn, items / group.max(1)))
    }
}

pub fn open(listed: usize, device: usize) -> Result<Box<dyn Queue>> {
    let (loader, driver, devices) = find(listed)?;
    let (device, is_immediate) =
        (*devices.get(device).context("the device has gone")?, listed.is_multiple_of(WAYS.len()));
    let flags = if is_immediate && version(loader, driver) >= Some(IN_ORDER.1) { IN_ORDER.0 } else { 0 };
    // SAFETY: each structure is laid out as its type says, and each handle comes from a call before.
    unsafe {
        let groups = all(desc(GROUP_PROPERTIES, Group::default()), |count, found| {
            call!(loader, zeDeviceGetCommandQueueGroupProperties(
                device => Handle, count => *mut u32, found => *mut Desc<Group>
            ))
        })?;
        let ordinal = groups.iter().position(|group| group.fields.flags & COMPUTES != 0);
        let ordinal = ordinal.context("the device runs no kernels")?.try_into()?;
        let context = made(|out| {
            call!(loader, zeContextCreate(
                driver => Handle, &desc(CONTEXT, 0) => *const Desc<u32>, out => *mut Handle
            ))
        })?;
        let (empty, churn, groups) = build(loader, context, device)?;
        let create = if is_immediate { "zeCommandListCreateImmediate" } else { "zeCommandQueueCreate" };
        let wanted = desc(QUEUE, [ordinal, 0, flags, ASYNCHRONOUS, 0]);
        let queue = made(|out| {
            call!(loader, [create](
                context => Handle, device => Handle, &wanted => *const Desc<[u32; 5]>, out => *mut Handle
            ))
        })?;
        let pool = made(|out| {
            call!(loader, zeEventPoolCreate(
                context => Handle, &desc(POOL, [HOST_VISIBLE, 1]) => *const Desc<[u32; 2]>, 0 => u32,
                null() => *const Handle, out => *mut Handle
            ))
        })?;
        let finished = made(|out| {
            call!(loader, zeEventCreate(
                pool => Handle, &desc(EVENT, [0, HOST_SCOPE, HOST_SCOPE]) => *const Desc<[u32; 3]>,
                out => *mut Handle
            ))
        })?;
        let lists = RefCell::default();
        Ok(Box::new(Kernels {
            loader,
            context,
            device,
            ordinal,
            is_immediate,
            queue,
            empty,
            churn,
            groups,
            finished,
            lists,
        }))
    }
}

impl Kernels {
    /// An empty regular list, which counts as in use until the next wait.
    fn list(&self) -> Result<Handle> {
        let ([used, free], list) = (&mut *self.lists.borrow_mut(), desc(LIST, [self.ordinal, 0]));
        // SAFETY: the device is done with a free list, and the structure is laid out as its type says.
        let list = unsafe {
            match free.pop() {
                Some(list) => call!(self.loader, zeCommandListReset(list => Handle)).map(|()| list),
                None => made(|out| {
                    call!(self.loader, zeCommandListCreate(
                        self.context => Handle, self.device => Handle, &list => *const Desc<[u32; 2]>,
                        out => *mut Handle
                    ))
                }),
            }
        }?;
        used.push(list);
        Ok(list)
    }
}

impl Queue for Kernels {
    fn launch(&self, rounds: u32) -> Result<()> {
        let (kernel, groups) = if rounds == 0 { (self.empty, 1) } else { (self.churn, self.groups) };
        let (loader, list) = (self.loader, if self.is_immediate { self.queue } else { self.list()? });
        // SAFETY: the arguments have the parameters' types, and the kernel writes only within its data.
        unsafe {
            set_argument(loader, self.churn, 2, rounds)?;
            call!(loader, zeCommandListAppendLaunchKernel(
                list => Handle, kernel => Handle, &[groups, 1, 1] => *const [u32; 3], null_mut() => Handle,
                0 => u32,
                null() => *const Handle
            ))?;
            if !self.is_immediate {
                call!(loader, zeCommandListClose(list => Handle))?;
                call!(loader, zeCommandQueueExecuteCommandLists(
                    self.queue => Handle, 1 => u32, &list => *const Handle, null_mut() => Handle
                ))?;
            }
        }
        Ok(())
    }

    fn finish(&self) -> Result<()> {
        let Self { loader, queue, finished, .. } = *self;
        // SAFETY: the handles live as long as the process.
        unsafe {
            if self.is_immediate {
                call!(loader, zeCommandListAppendBarrier(
                    queue => Handle, finished => Handle, 0 => u32, null() => *const Handle
                ))?;
                call!(loader, zeEventHostSynchronize(finished => Handle, u64::MAX => u64))?;
                return call!(loader, zeEventHostReset(finished => Handle));
            }
            call!(loader, zeCommandQueueSynchronize(queue => Handle, u64::MAX => u64))?;
        }
        let [used, free] = &mut *self.lists.borrow_mut();
        free.append(used);
        Ok(())
    }

    fn allocate(&self, bytes: usize) -> Result<()> {
        // SAFETY: the handles live as long as the process.
        unsafe { allocate(self.loader, self.context, self.device, bytes) }.map(drop)
    }
}
