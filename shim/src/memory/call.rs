//! A call of the program's in which the driver may allocate.

use std::cell::{Cell, RefCell};

use sched_core::{Asker, Bound, Claim, Counted, Gauge, MemoryAccount, Need, contain};

use super::blocks::Block;
use crate::contained::Contained;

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
    pub purpose: Purpose,
    /// The most that the driver may get in it, so that processes that are out can come back.
    pub left: Cell<Option<u64>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// A request of the driver's that fails waits for room.
    Other,
    /// The whole call is made again once there is room.
    Allocation,
    /// The mover's. It asks for room by itself, and the limit does not refuse what it brings back.
    Move,
}

thread_local!(static CURRENT: Cell<*const Call> = const { Cell::new(std::ptr::null()) });

impl Call {
    fn new(account: &'static MemoryAccount, claim: Option<Claim>, purpose: Purpose) -> Self {
        Self { account, claim: claim.into(), refusal: Cell::default(), purpose, left: Cell::default() }
    }

    /// Runs the mover's calls of the driver.
    pub fn moving<T>(account: &'static MemoryAccount, calls: impl FnOnce() -> T) -> T {
        let call = Self::new(account, None, Purpose::Move);
        CURRENT.set(&call);
        calls()
    }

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

/// Makes the program's call, unless the job may not have the memory: then it returns `None`. If the device lacks the room
/// and others can make it, the call is made again then.
///
/// `wanted` gives `None` for a call that is none of our business, as with a bad argument. `keep` is given what the call
/// has made. Both run inside `contain`, as do `gauge` and `outcome`. A call that the driver makes within another is
/// part of that.
pub fn allocate<S>(
    wanted: impl FnOnce() -> Option<Wanted>,
    (need, gauge): (Need, Gauge),
    real: &dyn Fn() -> S,
    outcome: impl Fn(&S) -> Outcome,
    keep: impl FnOnce(&S, Block),
) -> Option<S> {
    let first = || {
        let wanted = wanted()?;
        wanted.account.check_reserve(gauge, wanted.bytes > 0);
        Some((wanted, begin(wanted, (need, gauge))))
    };
    let Some((wanted, mut begun)) = CURRENT.get().is_null().then(|| contain(first)).flatten().flatten()
    else {
        return Some(real());
    };
    let purpose = if wanted.bytes == 0 { Purpose::Other } else { Purpose::Allocation };
    let (mut keep, mut asker) = (Some(keep), None);
    loop {
        let (answer, bound) = match begun {
            Err(bound) => (None, Some(bound)),
            Ok((claim, left)) => {
                let call = Call::new(wanted.account, claim, purpose);
                call.left.set(left);
                match attempt(wanted, call, real, &outcome, &mut keep) {
                    (answer, None) => return Some(answer),
                    (answer, Some(bound)) => (Some(answer), bound),
                }
            }
        };
        match contain(|| begin_again(wanted, (need, gauge), bound, &mut asker)).flatten() {
            Some(again) => begun = again,
            None => return answer,
        }
    }
}

/// The claim that a call needs, if any, and [what is left](Call::left) to it.
type Begun = Result<(Option<Claim>, Option<u64>), Bound>;

fn begin(Wanted { account, bytes, counted, is_eager }: Wanted, (need, gauge): (Need, Gauge)) -> Begun {
    let left =
        (need == Need::Fixed && counted != Counted::Managed).then(|| account.left_by_owners(gauge)).flatten();
    if bytes == 0 || (is_eager && account.is_heard()) {
        account.prepare(gauge);
        Ok((None, left))
    } else if left.is_some_and(|left| left < bytes) {
        Err(Bound::Swapped)
    } else {
        Ok((Some(account.try_claim(bytes, gauge)?), None))
    }
}

/// For a call that has found no memory: waits for room, or tells the program why there is none. The `asker` keeps the
/// room from others until it is dropped.
#[cold]
fn begin_again(
    wanted @ Wanted { account, bytes, .. }: Wanted,
    (need, gauge): (Need, Gauge),
    bound: Option<Bound>,
    asker: &mut Option<Contained<RefCell<Asker>>>,
) -> Option<Begun> {
    if asker.is_none() && account.has_swappers() {
        *asker = Contained::new(|| Some(Asker::new(account, need).into()));
    }
    if Bound::yields_to_swap(bound)
        && asker.as_ref().is_some_and(|it| it.borrow_mut().make_room(bytes, gauge))
    {
        return Some(begin(wanted, (need, gauge)));
    }
    account.explain(bytes, bound, gauge);
    None
}

/// Makes the call once. If that is out of memory, it also returns what has refused it, unless the driver has.
fn attempt<S>(
    Wanted { account, counted, .. }: Wanted,
    call: Call,
    real: &dyn Fn() -> S,
    outcome: impl FnOnce(&S) -> Outcome,
    keep: &mut Option<impl FnOnce(&S, Block)>,
) -> (S, Option<Option<Bound>>) {
    CURRENT.set(&call);
    let answer = real();
    let failure = contain(|| match (outcome(&answer), call.claim.take()) {
        (Outcome::Made(bytes), claim) => {
            keep.take()?(&answer, Block::new(account, counted, bytes, claim));
            None
        }
        (Outcome::OutOfMemory, _) => Some(call.refusal.get()),
        (Outcome::Other, _) => None,
    });
    (answer, failure.flatten())
}

/// Makes the call once, for a caller that is in no other call, and has made the claim itself.
pub fn allocate_claimed<S>(
    wanted: Wanted,
    claim: Option<Claim>,
    gauge: Gauge,
    real: &dyn Fn() -> S,
    outcome: impl FnOnce(&S) -> Outcome,
    keep: impl FnOnce(&S, Block),
) -> S {
    let call = Call::new(wanted.account, claim, Purpose::Other);
    let (answer, failure) = attempt(wanted, call, real, outcome, &mut Some(keep));
    failure.map(|bound| contain(|| wanted.account.explain(wanted.bytes, bound, gauge)));
    answer
}

/// A call in which the driver may allocate for itself, as for a new context. Where that is heard, it is counted.
pub fn within<S>(
    account: impl FnOnce() -> Option<&'static MemoryAccount>,
    gauge: Gauge,
    real: &dyn Fn() -> S,
    is_out_of_memory: impl Fn(&S) -> bool,
) -> S {
    let wanted = || Some(Wanted { account: account()?, bytes: 0, counted: Counted::Asked, is_eager: true });
    let outcome = |answer: &S| if is_out_of_memory(answer) { Outcome::OutOfMemory } else { Outcome::Other };
    allocate(wanted, (Need::Fixed, gauge), real, outcome, |_, _| ()).unwrap_or_else(real)
}
