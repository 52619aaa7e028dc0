//! The way of one allocation: its claims, the real call, and a refusal.

use opencl3::error_codes::{CL_INVALID_VALUE, CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_RESOURCES};
use opencl3::memory::{CL_MEM_ALLOC_HOST_PTR, CL_MEM_USE_HOST_PTR};
use sched_core::model::time::{MILLISECOND, Nanos};
use sched_core::{Bound, Claim, Counted, clock, contain, os};

use super::devices::{self, Device};
use super::held;
use crate::contained::Contained;
use crate::interpose::Site;
use crate::memory::{self, Block, Call, Outcome, Wanted};
use crate::opencl::driver::{Address, Driver, Handle, Status};
use crate::opencl::registry::Registry;

/// How long an allocation waits for the driver to free what the program has let go of. That may never happen, as when a
/// sub-buffer is left.
const PATIENCE: Nanos = 250 * MILLISECOND;

/// What a call has made, and its status.
pub type Answer = (Address, Status);

/// Makes the program's call. With a number it makes that *trial* instead: the same call for very little memory, which shows
/// whether the driver has an error of its own for the arguments.
pub type Real<'a> = &'a dyn Fn(Option<usize>) -> Answer;

#[derive(Clone, Copy)]
pub enum Kind {
    Object {
        flags: u64,
        host: Handle,
    },
    Svm,
    /// Of Intel's extension.
    Usm {
        device: Handle,
        counted: Counted,
    },
}

#[derive(Clone, Copy)]
pub struct Request {
    pub context: Handle,
    pub kind: Kind,
    /// Zero if it takes no memory of its own, or cannot be.
    pub bytes: u64,
    pub trials: usize,
}

pub fn is_out_of_memory(status: Status) -> bool {
    matches!(status.0, CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_RESOURCES)
}

impl Kind {
    fn takes_memory_of(self, device: &Device) -> bool {
        match self {
            // A device with memory of its own keeps a copy, but shared virtual memory is there already.
            Self::Object { flags, host } if flags & CL_MEM_USE_HOST_PTR != 0 => {
                !device.is_unified && !held::has_address(host)
            }
            Self::Object { flags, .. } if flags & CL_MEM_ALLOC_HOST_PTR != 0 => device.is_unified,
            Self::Object { .. } | Self::Svm => true,
            Self::Usm { device: named, .. } => named == device.handle,
        }
    }

    fn counted(self) -> Counted {
        if let Self::Usm { counted, .. } = self { counted } else { Counted::Asked }
    }
}

struct Allocation {
    request: Request,
    driver: &'static Driver,
    /// Those on which it counts: at least one, and each with another account.
    devices: Vec<Device>,
    /// Whether the context has no other, so that all that the driver allocates is on it.
    has_one_device: bool,
}

/// # Safety
/// `request` must be that of a call that this thread is making, and `real` must make that call.
pub unsafe fn allocate(site: Site, request: Request, real: Real) -> Answer {
    let mut claims = Ok(Vec::new());
    let begin = || {
        // SAFETY: the caller's promise.
        let allocation = unsafe { Allocation::new(Registry::at(site)?, request) }?;
        claims = allocation.claim_patiently();
        Some(allocation)
    };
    let is_ours = request.bytes > 0 && Call::current(|call| call.is_none());
    let Some(allocation) = is_ours.then(|| Contained::new(begin)).flatten() else { return real(None) };
    match claims {
        Ok(claims) => allocation.make(claims, real),
        Err((device, bound)) => allocation.refuse(device, bound, real),
    }
}

impl Allocation {
    unsafe fn new(registry: &Registry, request: Request) -> Option<Self> {
        // SAFETY: the caller vouches for the context.
        let all = unsafe { devices::of_context(registry, request.context) }?;
        let mut devices: Vec<Device> = Vec::new();
        for device in all.iter().filter(|device| request.kind.takes_memory_of(device)) {
            if devices.iter().all(|other| !std::ptr::eq(other.account, device.account)) {
                devices.push(*device);
            }
        }
        let has_one_device = all.iter().all(|device| std::ptr::eq(device.account, all[0].account));
        (!devices.is_empty()).then_some(Self { request, driver: registry.driver, devices, has_one_device })
    }

    fn claim(&self) -> Result<Vec<Claim>, (Device, Bound)> {
        let claim = |device: &Device| {
            let gauge = &|| device.free_memory();
            device.account.check_reserve(gauge, true);
            device.account.try_claim(self.request.bytes, gauge).map_err(|bound| (*device, bound))
        };
        self.devices.iter().map(claim).collect()
    }

    /// A driver may free an object a moment after the program has seen its last command end.
    fn claim_patiently(&self) -> Result<Vec<Claim>, (Device, Bound)> {
        self.claim().or_else(|_| {
            let deadline = clock::now() + PATIENCE;
            loop {
                let may_wait = held::is_any_leaving() && clock::now() < deadline;
                match self.claim() {
                    Err(_) if may_wait => os::pause(MILLISECOND),
                    last => return last,
                }
            }
        })
    }

    fn make(&self, mut claims: Vec<Claim>, real: Real) -> Answer {
        let (Request { bytes, kind, .. }, first) = (self.request, &self.devices[0]);
        let (real, counted) = (&|| self.with_cause(real), kind.counted());
        let outcome = |(made, status): &Answer| match made.0 {
            0 if is_out_of_memory(*status) => Outcome::OutOfMemory,
            0 => Outcome::Other,
            _ => Outcome::Made(bytes),
        };
        if self.has_one_device {
            let wanted = Wanted { account: first.account, bytes, counted, is_eager: false };
            let claim = claims.pop();
            contain(|| drop(claims));
            let keep = |answer: &Answer, block| self.keep(answer.0, vec![block]);
            return memory::allocate_claimed(wanted, claim, &|| first.free_memory(), real, outcome, keep);
        }
        let Some(claims) = Contained::new(|| Some(claims)) else { return real() };
        let answer = real();
        claims.finish(|claims| match outcome(&answer) {
            Outcome::Made(_) => {
                let block =
                    |(device, claim): (&Device, _)| Block::new(device.account, counted, bytes, Some(claim));
                self.keep(answer.0, self.devices.iter().zip(claims).map(block).collect());
            }
            Outcome::OutOfMemory => {
                drop(claims);
                self.devices.iter().for_each(|it| it.account.explain(bytes, None, &|| it.free_memory()));
            }
            Outcome::Other => {}
        });
        answer
    }

    /// The real call. `clSVMAlloc` has no status, so a trial tells why it has failed.
    fn with_cause(&self, real: Real) -> Answer {
        match (real(None), self.request.kind) {
            ((Address(0), _), Kind::Svm)
                if !self.is_oversized() && self.error_of(real, Some(0)).is_none() =>
            {
                (Address(0), Status(CL_MEM_OBJECT_ALLOCATION_FAILURE))
            }
            (answer, _) => answer,
        }
    }

    fn is_oversized(&self) -> bool {
        self.devices.iter().all(|device| self.request.bytes > device.largest)
    }

    fn keep(&self, Address(made): Address, blocks: Vec<Block>) {
        let (driver, context) = (self.driver, self.request.context);
        // SAFETY: the driver has just made it.
        unsafe {
            match self.request.kind {
                Kind::Object { .. } => {
                    held::add_object(driver, context, made, blocks, self.devices[0].may_watch)
                }
                _ => held::add_address(driver, context, made, blocks, || {
                    self.devices[0].has_context_callbacks()
                }),
            }
        }
    }

    /// Only the driver knows whether it takes more than it says that it does, so such a call is its own trial.
    fn refuse(&self, device: Device, bound: Bound, real: Real) -> Answer {
        let error = match self.is_oversized() {
            true => self.error_of(real, None),
            false => (0..self.request.trials).find_map(|trial| self.error_of(real, Some(trial))),
        };
        let status = error.filter(|status| !is_out_of_memory(*status)).unwrap_or_else(|| {
            contain(|| device.account.explain(self.request.bytes, Some(bound), &|| device.free_memory()));
            let is_usm = matches!(self.request.kind, Kind::Usm { .. });
            Status(if is_usm { CL_OUT_OF_RESOURCES } else { CL_MEM_OBJECT_ALLOCATION_FAILURE })
        });
        (Address(0), status)
    }

    /// Makes a call, and frees what that has made.
    fn error_of(&self, real: Real, trial: Option<usize>) -> Option<Status> {
        match real(trial) {
            (Address(0), Status::SUCCESS) => Some(Status(CL_INVALID_VALUE)),
            (Address(0), status) => Some(status),
            // SAFETY: the driver has just made it, and nobody else knows of it.
            (Address(made), _) => contain(|| unsafe { self.take_back(made) }).and(None),
        }
    }

    unsafe fn take_back(&self, made: usize) -> Option<()> {
        type Free = unsafe extern "C-unwind" fn(Handle, usize) -> Status;
        let (driver, context) = (self.driver, self.request.context);
        // SAFETY: the caller vouches for what was made, and the function of that name has that signature.
        unsafe {
            match self.request.kind {
                Kind::Object { .. } => _ = driver.clReleaseMemObject(made),
                Kind::Svm => driver.clSVMFree(context, made),
                Kind::Usm { .. } => {
                    let (platform, name) = (self.devices[0].platform()?, c"clMemFreeINTEL".as_ptr());
                    let Address(free) = driver.clGetExtensionFunctionAddressForPlatform(platform, name);
                    std::mem::transmute::<usize, Option<Free>>(free)?(context, made);
                }
            }
        }
        Some(())
    }
}
