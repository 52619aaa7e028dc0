//! All that a process keeps for swap.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use sched_core::os::PerProcess;
use sched_core::settings::Settings;
use sched_core::sync::lock;
use sched_core::{MemoryAccount, Scheduler, warn_once};

use super::allocations::{Allocation, Allocations, Recipe};
use super::contexts::{self, Marks, watch_copies};
use super::moves::{Mover, unpin};
use super::store::Store;
use crate::cuda::driver::{Device, DevicePointer, Status, answer};
use crate::cuda::registry::Cuda;
use crate::memory::Call;
use crate::streams::memory::Allocator;
use crate::streams::{Handle, Handles, Primitives, Registry};

static SWAPPING: PerProcess<Swapping> = PerProcess::new();

pub struct Swapping {
    pub registry: &'static Registry<Cuda>,
    /// The driver is called under it, but never made to wait for the program's work.
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    pub store: Store,
    pub allocations: Allocations,
    /// `None` for a device whose memory cannot move.
    recipes: BTreeMap<Device, Option<Recipe>>,
    /// Allocations that the program has freed, and that work may still be using, each with the end of that work. That is not
    /// marked while a capture is open or a context is ending.
    pub put_off: BTreeMap<DevicePointer, Option<Marks>>,
    /// How many calls are under way that may end a context. The mover uses none meanwhile.
    pub ending: usize,
    pub marks: Option<Marks>,
    /// The devices whose primary context the mover has retained, since the program has none there.
    borrowed: Vec<Device>,
}

impl Swapping {
    /// `None` until the process has had a device whose memory can move.
    #[inline]
    pub fn get() -> Option<&'static Self> {
        SWAPPING.get()
    }

    /// With how the pieces of a device are made; `None` if the process is to have none there. To be called inside `contain`.
    pub fn on(registry: &'static Registry<Cuda>, device: Device) -> Option<(&'static Self, Recipe)> {
        if !Settings::swaps() {
            return None;
        } else if let Some((swapping, known)) =
            Self::get().and_then(|it| Some((it, *it.lock().recipes.get(&device)?)))
        {
            return Some((swapping, known?));
        }
        let (driver, account) = (registry.api.driver, registry.api.account(device)?);
        if !driver.marks_contexts() {
            warn_once!("ignoring XSCHED_SWAP: it needs NVIDIA's driver 555 or later");
            return None;
        }
        let swapping = SWAPPING.get_or_init(|| Self { registry, state: Mutex::default() });
        let (swapper, recipe) = (Scheduler::swapper(swapping)?, Recipe::new(driver, device, account));
        match recipe {
            Some(_) => swapper.add(account),
            None => {
                warn_once!("ignoring XSCHED_SWAP on device {device}: its driver cannot map and share memory")
            }
        }
        let recipes = &mut swapping.lock().recipes;
        recipes.insert(device, recipe);
        (recipes.len() > 1).then(watch_copies);
        Some((swapping, recipe?))
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn cuda(&self) -> &'static Cuda {
        &self.registry.api
    }

    /// Runs `calls` with a context of the account's device current. Only if it `may_borrow` does it make one.
    pub fn on_device<T>(
        &self,
        account: &'static MemoryAccount,
        may_borrow: bool,
        calls: impl FnOnce(Mover) -> T,
    ) -> Result<T, Status> {
        let (cuda, state) = (self.cuda(), &mut *self.lock());
        let is_its = |recipe: &Option<Recipe>| recipe.is_some_and(|it| std::ptr::eq(it.account, account));
        let found = state.recipes.iter().find(|(_, recipe)| is_its(recipe)).filter(|_| state.ending == 0);
        let device = *found.ok_or(Status::NOT_READY)?.0;
        let on_context = || {
            let context = match contexts::any_on(cuda, device)? {
                Some(context) => context,
                None if !may_borrow => return Err(Status::NOT_READY),
                None => {
                    // SAFETY: the out-parameter is valid.
                    let context = answer(|it| unsafe { cuda.driver.cuDevicePrimaryCtxRetain(it, device) })?;
                    state.borrowed.push(device);
                    context
                }
            };
            let mover = Mover { driver: cuda.driver, store: &mut state.store, device, context };
            // SAFETY: no context ends while the lock is held.
            let result = unsafe { cuda.within(context, || calls(mover)) };
            if state.store.stock(device).away == 0 && state.borrowed.contains(&device) {
                state.borrowed.retain(|other| *other != device);
                state.unpin_in(cuda, context);
                // SAFETY: this undoes the retain.
                unsafe { cuda.driver.cuDevicePrimaryCtxRelease_v2(device) };
            }
            result.ok_or(Status::INVALID_HANDLE)
        };
        Call::moving(account, || cuda.relaxed(on_context))
    }
}

impl State {
    /// The one that `address` lies in, unless the program has freed it.
    pub fn allocation_at(&self, address: DevicePointer) -> Option<&Allocation> {
        self.allocations.at(address).filter(|it| !self.put_off.contains_key(&it.range.start))
    }

    /// To be called before a context may end. What its buffers hold is safe, but they would stay pinned in our books.
    pub fn unpin_in(&mut self, cuda: &Cuda, context: Handle) {
        self.store.change_buffers(|buffer| {
            if buffer.pinned_by == Some(context) {
                // SAFETY: the context has not ended yet.
                unsafe { cuda.within(context, || unpin(cuda.driver, buffer)) };
            }
        });
    }
}
