//! Counting the memory that the user-space driver gets from the kernel, and refusing what the job may not have.
//!
//! That is all of a process's device memory but the managed: contexts, modules, pools and graphs too. Its sum is NVML's
//! figure. A refusal looks to the driver like a full device, so the program gets whatever it would get on one.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::c_int;
use std::sync::{Mutex, MutexGuard};

use sched_core::os::PerProcess;
use sched_core::sync::lock;
use sched_core::{Asker, Bound, Claim, Counted, HEARD_STEP, MemoryAccount, Need, contain};

use super::abi::NV_ERR_NO_MEMORY;
use super::client::Client;
use super::heap::Allocation;
use super::objects::objects;
use super::release::Release;
use crate::contained::Contained;
use crate::memory::{Call, Purpose};

/// Taken before the lock of an account, and under no other.
fn heard() -> MutexGuard<'static, Vec<Device>> {
    static HEARD: PerProcess<Mutex<Vec<Device>>> = PerProcess::new();
    lock(HEARD.get_or_init(Mutex::default))
}

/// A GPU or a MIG instance, as one client of the kernel has it.
struct Device {
    client: u32,
    handle: u32,
    /// Whether our layouts are those of the kernel's release.
    is_understood: bool,
    /// That of the first of the program's calls in which the driver has allocated here. Graphics alone has none.
    account: Option<&'static MemoryAccount>,
    /// The size of each object, by its handle.
    objects: HashMap<u32, u64>,
}

/// The account of the device with this handle, which is added if it is new.
fn account_of(client: Client, handle: u32, call: Option<&Call>) -> Option<&'static MemoryAccount> {
    let mut all = heard();
    let of_client = |device: &Device| device.client == client.handle;
    // A call for one device may allocate on another, as for its page tables.
    let is_taken = |account| {
        all.iter().any(|it| of_client(it) && it.account.is_some_and(|its| std::ptr::eq(its, account)))
    };
    let offered = call.map(|call| call.account).filter(|account| !is_taken(*account));
    let index = all.iter().position(|it| of_client(it) && it.handle == handle).unwrap_or_else(|| {
        let is_understood = Release::of(client).is_ok();
        all.push(Device {
            client: client.handle,
            handle,
            is_understood,
            account: None,
            objects: HashMap::new(),
        });
        all.len() - 1
    });
    let device = &mut all[index];
    if let Some(account) = offered.filter(|_| device.account.is_none() && device.is_understood) {
        account.add(Counted::Heard, device.objects.values().sum());
        device.account = Some(account);
    }
    device.account
}

/// Why the driver does not get memory. With no bound, the kernel has had none.
type Failure = (&'static MemoryAccount, u64, Option<Bound>);

/// Makes the request with `real`, unless it is refused. If others can make the room that it lacks, it is made again then.
pub fn allocate(descriptor: c_int, request: &Allocation, real: impl Fn() -> c_int) -> c_int {
    let mut asker = None;
    loop {
        let (result, failure) = attempt(Client { descriptor, handle: request.client }, request, &real);
        if failure.and_then(|failure| contain(|| make_room(failure, &mut asker))) != Some(true) {
            return result;
        }
        request.renew();
    }
}

fn attempt(client: Client, request: &Allocation, real: impl Fn() -> c_int) -> (c_int, Option<Failure>) {
    let mut failure = None;
    let begun = Contained::new(|| {
        let device = objects().device_above(client.handle, request.parent)?;
        let claim = Call::current(|call| {
            let account = account_of(client, device, call)?;
            drop(call.and_then(|call| call.claim.take()));
            let bytes = request.bytes().checked_next_multiple_of(HEARD_STEP)?;
            if let Some((call, left)) = call.and_then(|call| Some((call, call.left.get()?))) {
                failure = (left < bytes).then_some((account, bytes, Some(Bound::Swapped)));
                call.left.set(Some(left.checked_sub(bytes)?));
            }
            let is_back = call.is_some_and(|call| call.purpose == Purpose::Move);
            let claim = account.try_claim_for(bytes.saturating_sub(account.unheard()), is_back, &|| None);
            claim.map_err(|bound| failure = Some((account, bytes, Some(bound)))).ok()
        });
        Some((device, claim))
    });
    if failure.is_some() {
        request.refuse();
        return (0, failure);
    }
    let result = real();
    if let Some(begun) = begun.filter(|_| result == 0) {
        begun.finish(|(device, claim)| failure = note(request, device, claim));
    }
    (result, failure)
}

fn note(request: &Allocation, device: u32, claim: Option<Claim>) -> Option<Failure> {
    let mut all = heard();
    let device = all.iter_mut().find(|it| (it.client, it.handle) == (request.client, device))?;
    let (account, bytes) = (device.account, request.bytes());
    match request.answer() {
        Ok(handle) => {
            if let Some(forgotten) = device.objects.insert(handle, bytes) {
                drop(account?.release(Counted::Heard, forgotten));
            }
            match claim {
                Some(claim) => claim.settle(Counted::Heard, bytes),
                None => account?.add(Counted::Heard, bytes),
            }
            None
        }
        Err(NV_ERR_NO_MEMORY) => Some((account?, bytes, None)),
        Err(_) => None,
    }
}

/// Says whether to make the request again. If not, the failure is explained: after the program's call if it is in one,
/// since the driver may still find a way, and can then be asked what is free.
fn make_room((account, bytes, bound): Failure, asker: &mut Option<Contained<RefCell<Asker>>>) -> bool {
    Call::current(|call| {
        let may_wait = Bound::yields_to_swap(bound) && call.is_none_or(|call| call.purpose == Purpose::Other);
        if may_wait && asker.is_none() && account.has_swappers() {
            *asker = Contained::new(|| Some(Asker::new(account, Need::Blocking).into()));
        }
        let has_room =
            may_wait && asker.as_ref().is_some_and(|it| it.borrow_mut().make_room(bytes, &|| None));
        match call {
            _ if has_room => {}
            Some(call) => call.refusal.set(bound),
            None => account.explain(bytes, bound, &|| None),
        }
        has_room
    })
}

/// Makes a request that frees an object, with all that is under it.
pub fn free(client: u32, handle: u32, real: impl FnOnce() -> c_int) -> c_int {
    let leaving = Contained::new(|| {
        let (mut all, mut leaving) = (heard(), Vec::new());
        all.retain_mut(|device| {
            let is_whole = device.client == client && [client, device.handle].contains(&handle);
            let one = (device.client == client).then(|| device.objects.remove(&handle)).flatten();
            let bytes = if is_whole { Some(device.objects.values().sum()) } else { one };
            leaving.extend(
                device.account.zip(bytes).map(|(account, bytes)| account.release(Counted::Heard, bytes)),
            );
            !is_whole
        });
        Some(leaving)
    });
    let result = real();
    drop(leaving);
    result
}
