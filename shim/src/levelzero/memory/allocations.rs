//! What happens around the calls that allocate, map or free memory.
//!
//! The functions are unsafe as those of [`crate::levelzero::calls`] are.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use sched_core::os::PerProcess;
use sched_core::sync::lock;
use sched_core::{Counted, contain};

use super::card::Card;
use super::descriptions::{is_new, is_relaxed};
use crate::contained::Contained;
use crate::interpose::Site;
use crate::levelzero::driver::*;
use crate::levelzero::enter::{Real, enter, on_success};
use crate::memory::{self, Blocks, Call, Mappings, Outcome, Wanted};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Address,
    Image,
    Physical,
}

#[derive(Default)]
struct Memories {
    /// Addresses and images. Their owner is their context.
    blocks: Blocks<(Kind, Handle)>,
    /// Physical memory, by its context.
    mappings: Mutex<BTreeMap<Handle, Arc<Mappings>>>,
}

static MEMORIES: PerProcess<Memories> = PerProcess::new();

fn mappings(context: Handle) -> Option<Arc<Mappings>> {
    lock(&MEMORIES.get()?.mappings).get(&context).cloned()
}

fn is_success(status: &Status) -> bool {
    *status == Status::SUCCESS
}

#[derive(Clone, Copy)]
struct Request {
    kind: Kind,
    context: Handle,
    device: Handle,
    /// Zero if it takes none of the device's memory, or cannot be.
    bytes: u64,
    counted: Counted,
    /// Whether the device's `maxMemAllocSize` holds for it.
    is_bounded: bool,
}

impl Request {
    fn new(kind: Kind, context: Handle, device: Handle, bytes: u64) -> Self {
        Self { kind, context, device, bytes, counted: Counted::Asked, is_bounded: false }
    }
}

/// Makes the program's call, with a place for what it makes. With a number it makes that *trial* instead: the same call for
/// very little memory, which shows whether the driver has an error of its own for the arguments.
type Create<'a> = &'a dyn Fn(Option<usize>, *mut Handle) -> Status;

unsafe fn allocate(site: Site, request: Request, made: *mut Handle, real: Create) -> Status {
    let (Request { kind, context, device, bytes, counted, .. }, whole) = (request, &|| real(None, made));
    let Some((_in_loader, registry)) = enter(site) else { return whole() };
    let claim = || {
        // SAFETY: the device is an argument of the program's call.
        let card = unsafe { Card::of(registry.loader, device) }?;
        card.account.check_reserve(&|| card.free_memory(), true);
        Some((card, card.account.try_claim(bytes, &|| card.free_memory())))
    };
    let is_ours = bytes > 0 && context != 0 && !made.is_null() && Call::current(|call| call.is_none());
    let Some((card, claim)) = is_ours.then(|| contain(claim)?).flatten() else { return whole() };
    let (account, gauge) = (card.account, &|| card.free_memory());
    let claim = match claim {
        Ok(claim) => claim,
        Err(bound) => {
            return drivers_error(registry.loader, request, &card, real).unwrap_or_else(|| {
                contain(|| account.explain(bytes, Some(bound), gauge));
                Status::OUT_OF_MEMORY
            });
        }
    };
    let outcome = |status: &Status| match *status {
        Status::SUCCESS => Outcome::Made(bytes),
        Status::OUT_OF_MEMORY => Outcome::OutOfMemory,
        _ => Outcome::Other,
    };
    let wanted = Wanted { account, bytes, counted, is_eager: false };
    memory::allocate_claimed(wanted, Some(claim), gauge, whole, outcome, |_, block| {
        // SAFETY: the driver has just written it.
        let (memories, made) = (MEMORIES.get_or_init(Memories::default), unsafe { made.read_unaligned() });
        match kind {
            Kind::Physical => lock(&memories.mappings).entry(context).or_default().insert(made as u64, block),
            _ => memories.blocks.insert((kind, made), context, block),
        }
    })
}

/// What the driver would have answered, other than that it has no memory. A call that is too large is its own trial.
fn drivers_error(loader: Loader, request: Request, card: &Card, real: Create) -> Option<Status> {
    let Request { kind, context, bytes, is_bounded, .. } = request;
    let error_of = |trial| {
        let (driver, mut made) = (loader.call(), 0);
        let status = real(trial, &raw mut made);
        // SAFETY: the driver has just made it, and nobody else knows of it.
        let take_back = || unsafe {
            match kind {
                Kind::Address => driver.zeMemFree(context, made),
                Kind::Image => driver.zeImageDestroy(made),
                Kind::Physical => driver.zePhysicalMemDestroy(context, made),
            }
        };
        is_success(&status).then(|| contain(take_back));
        (!is_success(&status) && status != Status::OUT_OF_MEMORY).then_some(status)
    };
    match kind {
        Kind::Image => (0..ImageDesc::TRIALS).map(Some).find_map(error_of),
        _ => error_of((!is_bounded || bytes <= card.largest).then_some(0)),
    }
}

/// A size in bytes, and the place for the address.
type Sized = (usize, *mut Handle);

/// Shared memory counts in full, wherever its pages are, unless it names no device.
pub unsafe fn allocate_memory(
    site: Site,
    (context, device): (Handle, Handle),
    desc: Handle,
    is_shared: bool,
    (bytes, made): Sized,
    real: &dyn Fn(Sized) -> Status,
) -> Status {
    // SAFETY: the caller's promise.
    unsafe {
        let request = Request {
            counted: if is_shared { Counted::Managed } else { Counted::Asked },
            is_bounded: !is_relaxed(desc),
            ..Request::new(Kind::Address, context, device, if is_new(desc) { bytes as u64 } else { 0 })
        };
        allocate(site, request, made, &|trial, made| real((trial.map_or(bytes, |_| 1), made)))
    }
}

pub unsafe fn create_image(
    site: Site,
    (context, device): (Handle, Handle),
    (desc, made): (*const ImageDesc, *mut Handle),
    real: &dyn Fn((*const ImageDesc, *mut Handle)) -> Status,
) -> Status {
    // SAFETY: the caller's promise. With no bytes there is no trial.
    unsafe {
        let bytes = is_new(desc as Handle).then(|| desc.read_unaligned().bytes()).flatten().unwrap_or(0);
        allocate(site, Request::new(Kind::Image, context, device, bytes), made, &|trial, made| {
            let trial = trial.map(|number| desc.read_unaligned().trial(number));
            real((trial.as_ref().map_or(desc, std::ptr::from_ref), made))
        })
    }
}

/// Its trial has one page, and what the program's size has beyond whole pages.
pub unsafe fn create_physical(
    site: Site,
    (context, device): (Handle, Handle),
    (desc, made): (*mut PhysicalDesc, *mut Handle),
    real: &dyn Fn((*mut PhysicalDesc, *mut Handle)) -> Status,
) -> Status {
    // SAFETY: the caller's promise, and the out-parameter is valid. With no bytes there is no trial.
    unsafe {
        let read = is_new(desc as Handle).then(|| desc.read_unaligned());
        let bytes =
            read.filter(|it| it.flags & ZE_PHYSICAL_MEM_FLAG_ALLOCATE_ON_HOST == 0).map_or(0, |it| it.size);
        let smaller = || {
            let mut page = 0;
            Loader(Driver::at(site)?).call().zeVirtualMemQueryPageSize(
                context,
                device,
                bytes as usize,
                &mut page,
            );
            bytes.checked_rem(page as u64).map(|rest| bytes.min(page as u64 + rest))
        };
        allocate(site, Request::new(Kind::Physical, context, device, bytes), made, &|trial, made| match trial
            .and(read)
            .map(|read| (read, contain(smaller).flatten()))
        {
            Some((read, Some(size))) => real((&mut PhysicalDesc { size, ..read }, made)),
            Some((_, None)) => Status::OUT_OF_MEMORY,
            None => real((desc, made)),
        })
    }
}

fn free_block(site: Site, key: (Kind, Handle), real: Real) -> Status {
    let entered = enter(site);
    MEMORIES
        .get()
        .filter(|_| entered.is_some())
        .map_or_else(real, |all| all.blocks.free(key, real, is_success))
}

pub unsafe fn free_memory(site: Site, address: Handle, real: Real) -> Status {
    free_block(site, (Kind::Address, address), real)
}

pub unsafe fn destroy_image(site: Site, image: Handle, real: Real) -> Status {
    free_block(site, (Kind::Image, image), real)
}

fn with_mappings(site: Site, context: Handle, real: Real, call: impl FnOnce(&Mappings) -> Status) -> Status {
    let entered = enter(site);
    entered
        .as_ref()
        .and_then(|_| Contained::new(|| mappings(context)))
        .map_or_else(real, |mappings| call(&mappings))
}

pub unsafe fn destroy_physical(site: Site, context: Handle, physical: Handle, real: Real) -> Status {
    with_mappings(site, context, real, |mappings| mappings.release(physical as u64, real, is_success))
}

pub unsafe fn map(
    site: Site,
    context: Handle,
    physical: Handle,
    address: Handle,
    bytes: usize,
    real: Real,
) -> Status {
    on_success(site, real, |_| {
        mappings(context)
            .inspect(|mappings| mappings.note_map(physical as u64, address as u64, bytes as u64));
    })
}

pub unsafe fn unmap(site: Site, context: Handle, address: Handle, bytes: usize, real: Real) -> Status {
    with_mappings(site, context, real, |mappings| {
        mappings.unmap(address as u64, bytes as u64, real, is_success)
    })
}

/// Makes a call that ends a context, and all that was allocated in it.
pub fn end_context(context: Handle, real: Real) -> Status {
    let Some(Memories { blocks, mappings }) = MEMORIES.get() else { return real() };
    let end = || blocks.end(real, is_success, |owner, _| owner == context);
    memory::free(
        || lock(mappings).remove(&context),
        &end,
        is_success,
        |its| _ = lock(mappings).insert(context, its),
    )
}
