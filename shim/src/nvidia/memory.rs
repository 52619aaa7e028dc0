//! Counting the memory that the user-space driver gets from the kernel, and refusing what the job may not have.
//!
//! That is all of a process's device memory but the managed: contexts, modules, pools and graphs too. Its sum is NVML's
//! figure. A refusal looks to the driver like a full device, so the program gets whatever it would get on one.

use std::collections::HashMap;
use std::ffi::c_int;
use std::sync::{Mutex, MutexGuard};

use sched_core::os::PerProcess;
use sched_core::sync::lock;
use sched_core::{Bound, Claim, Counted, HEARD_STEP, MemoryAccount};

use super::abi::NV_ERR_NO_MEMORY;
use super::client::Client;
use super::heap::Allocation;
use super::objects::objects;
use super::release::Release;
use crate::contained::Contained;
use crate::memory::Call;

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

/// Makes the request with `real`, unless it is refused.
pub fn allocate(descriptor: c_int, request: &Allocation, real: impl FnOnce() -> c_int) -> c_int {
    let client = Client { descriptor, handle: request.client };
    let mut is_refused = false;
    let begun = Contained::new(|| {
        let device = objects().device_above(client.handle, request.parent)?;
        let claim = Call::current(|call| {
            let account = account_of(client, device, call)?;
            drop(call.and_then(|call| call.claim.take()));
            let bytes = request.bytes().checked_next_multiple_of(HEARD_STEP)?;
            let claim = account.try_claim(bytes.saturating_sub(account.unheard()), &|| None);
            is_refused = claim.is_err();
            claim.map_err(|bound| note_failure(account, bytes, Some(bound))).ok()
        });
        Some((device, claim))
    });
    if is_refused {
        request.refuse();
        return 0;
    }
    let result = real();
    begun.into_iter().for_each(|begun| {
        begun.finish(|(device, claim)| _ = (result == 0).then(|| note(request, device, claim)))
    });
    result
}

fn note(request: &Allocation, device: u32, claim: Option<Claim>) -> Option<()> {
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
        }
        Err(NV_ERR_NO_MEMORY) => {
            drop((all, claim));
            note_failure(account?, bytes, None);
        }
        Err(_) => {}
    }
    Some(())
}

/// Within a call of the program's the driver may still find a way, and after it can be asked what is free.
fn note_failure(account: &MemoryAccount, bytes: u64, bound: Option<Bound>) {
    Call::current(|call| match call {
        Some(call) => call.refusal.set(bound),
        None => account.explain(bytes, bound, &|| None),
    });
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
