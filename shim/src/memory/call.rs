//! A call of the program's in which the driver may allocate.

use std::cell::Cell;

use sched_core::{Bound, Claim, Counted, Gauge, MemoryAccount, contain};

use super::blocks::Block;

/// What a call asks for.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub account: &'static MemoryAccount,
    /// Zero if only the driver knows, which needs no claim.
    pub bytes: u64,
    pub counted: Counted,
    /// Whether the driver gets the memory within the call. If it is heard then, it may first check the arguments.
    pub is_eager: bool,
}

/// What the driver has answered.
pub enum Outcome {
    /// It has allocated so many bytes.
    Made(u64),
    OutOfMemory,
    /// It has failed otherwise, or made nothing that is a block.
    Other,
}

pub struct Call {
    pub account: &'static MemoryAccount,
    /// The driver's own request for the memory takes its place.
    pub claim: Cell<Option<Claim>>,
    /// Why the last such request that has failed did so, if we have refused it.
    pub refusal: Cell<Option<Bound>>,
}

thread_local!(static CURRENT: Cell<*const Call> = const { Cell::new(std::ptr::null()) });

impl Call {
    /// Gives `look` the call that this thread is in.
    pub fn current<T>(look: impl FnOnce(Option<&Self>) -> T) -> T {
        // SAFETY: a call is current only while it lies on this thread's stack.
        look(unsafe { CURRENT.get().as_ref() })
    }
}

/// Also if the real call unwinds.
impl Drop for Call {
    fn drop(&mut self) {
        CURRENT.set(std::ptr::null());
        self.claim.take().map(|claim| contain(|| drop(claim)));
    }
}

/// Makes the program's call, unless the job may not have the memory: then it returns `None`.
///
/// `wanted` gives `None` for a call that is none of our business, as with a bad argument. `keep` is given what the call
/// has made. Both run inside `contain`, as do `gauge` and `outcome`. A call that the driver makes within another is
/// part of that.
pub fn allocate<S>(
    wanted: impl FnOnce() -> Option<Wanted>,
    gauge: Gauge,
    real: &dyn Fn() -> S,
    outcome: impl FnOnce(&S) -> Outcome,
    keep: impl FnOnce(&S, Block),
) -> Option<S> {
    let begin = || {
        let wanted @ Wanted { account, bytes, is_eager, .. } = wanted()?;
        account.check_reserve(gauge, bytes > 0);
        let needs_claim = bytes > 0 && !(is_eager && account.is_heard());
        if !needs_claim {
            account.prepare(gauge);
        }
        Some((wanted, needs_claim.then(|| account.claim(bytes, gauge))))
    };
    match CURRENT.get().is_null().then(|| contain(begin)) {
        Some(Some(Some((_, Some(None))))) => None,
        Some(Some(Some((wanted, claim)))) => {
            Some(allocate_claimed(wanted, claim.flatten(), gauge, real, outcome, keep))
        }
        _ => Some(real()),
    }
}

/// The same for a caller that is in no other call, and has made the claim itself.
pub fn allocate_claimed<S>(
    Wanted { account, bytes, counted, .. }: Wanted,
    claim: Option<Claim>,
    gauge: Gauge,
    real: &dyn Fn() -> S,
    outcome: impl FnOnce(&S) -> Outcome,
    keep: impl FnOnce(&S, Block),
) -> S {
    let call = Call { account, claim: claim.into(), refusal: Cell::default() };
    CURRENT.set(&call);
    let answer = real();
    contain(|| match (outcome(&answer), call.claim.take()) {
        (Outcome::Made(bytes), claim) => keep(&answer, Block::new(account, counted, bytes, claim)),
        (Outcome::OutOfMemory, claim) => {
            drop(claim);
            account.explain(bytes, call.refusal.get(), gauge);
        }
        _ => {}
    });
    answer
}

/// A call in which the driver may allocate for itself, as for a new context. Where that is heard, it is counted.
pub fn within<S>(
    account: impl FnOnce() -> Option<&'static MemoryAccount>,
    gauge: Gauge,
    real: &dyn Fn() -> S,
    is_out_of_memory: impl FnOnce(&S) -> bool,
) -> S {
    let wanted = || Some(Wanted { account: account()?, bytes: 0, counted: Counted::Asked, is_eager: true });
    let outcome = |answer: &S| if is_out_of_memory(answer) { Outcome::OutOfMemory } else { Outcome::Other };
    allocate(wanted, gauge, real, outcome, |_, _| ()).unwrap_or_else(real)
}
