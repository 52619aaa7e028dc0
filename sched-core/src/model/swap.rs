//! Moving a process's device memory to the host and back.

use super::job::JobId;
use super::time::{Nanos, SECOND};

/// How many moves of a process on one device are remembered.
pub const KEPT_MOVES: usize = 4;
/// For how long a process must have been idle before a lower one gets its memory.
pub const LONG_IDLE: Nanos = 30 * SECOND;
/// One that has not answered for so long is taken to be stopped. An idle agent answers each second.
pub const SILENCE: Nanos = 3 * SECOND;

/// A process on one device that has the setting, or wants room.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Occupant {
    /// That of its holding.
    pub slot: usize,
    pub job: JobId,
    /// What its job holds of the device beyond its reserve; `None` if that has none.
    pub unreserved: Option<u64>,
    pub swap: Swap,
}

/// What a process says of its memory on one device, beyond its account. One without the setting has only a wish.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Swap {
    pub terms: SwapTerms,
    pub stock: Stock,
    /// How much more the host could take when that was last looked at.
    pub host_room: u64,
    pub phase: Phase,
    /// Why its last move failed, and until when it is not asked again.
    pub hindrance: Option<(Hindrance, Nanos)>,
    /// When it last showed that it is not stopped.
    pub answered_at: Nanos,
    /// When it last had work, and after how long it then counts as idle for its equals.
    pub active_at: Nanos,
    pub idle_after: Nanos,
    /// Until then its equals leave its memory alone, unless it is idle.
    pub turn_until: Nanos,
    pub wish: Option<Wish>,
    /// The bytes of all of its moves.
    pub moved_out: u64,
    pub moved_in: u64,
    /// For how long its calls have waited for room.
    pub waited: Nanos,
    /// How many moves have begun. The one with the number `n`, from zero, is at `n % KEPT_MOVES`.
    pub move_count: u64,
    pub moves: [Move; KEPT_MOVES],
}

/// What a process has been told, as far as it decides who moves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SwapTerms {
    /// Whether it has `XSCHED_SWAP`, and a back end that follows that.
    pub is_on: bool,
    pub priority: i32,
    /// Whether it is paused, or has the priority that never runs.
    pub is_paused: bool,
    /// Whether `xsched swap` keeps it out.
    pub is_sent_out: bool,
    pub grace_until: Nanos,
}

/// Where a process's movable memory is, in bytes. All else that it holds stays on the device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stock {
    /// On the device. It is a part of what the process holds.
    pub movable: u64,
    /// On the host. The process does not hold it, but it counts against the limit.
    pub away: u64,
    /// The host memory that is kept for the next move, beyond what is away.
    pub spare: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    In,
    /// Its calls wait, and its work is yet to end.
    Draining,
    Leaving,
    /// Its calls wait. Some of its memory is away, on this device or another, or it has been sent out.
    Out,
    Returning,
}

impl Phase {
    pub const ALL: [Self; 5] = [Self::In, Self::Draining, Self::Leaving, Self::Out, Self::Returning];
}

/// Why memory that is movable does not move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hindrance {
    /// A kernel, a call or a capture has not ended in time.
    Work,
    /// The host or the control group lacks the room.
    Host,
    /// A call of the driver has failed.
    Driver,
    /// A device or a library may reach the memory with no call of CUDA's.
    Peer,
    /// No piece is small enough to leave its reserve whole.
    Reserve,
    /// The process is ending.
    Exit,
}

impl Hindrance {
    pub const ALL: [Self; 6] = [Self::Work, Self::Host, Self::Driver, Self::Peer, Self::Reserve, Self::Exit];

    /// For a sentence about the process.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Work => "its work on the device does not end",
            Self::Host => "the host or its control group lacks the room",
            Self::Driver => "a call of the driver has failed",
            Self::Peer => "a network card, a disk, a video engine or OptiX may be using its memory directly",
            Self::Reserve => "a part of what would move is in its reserve",
            Self::Exit => "it is ending",
        }
    }
}

/// A process's want of room, for an allocation or to come back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wish {
    pub since: Nanos,
    /// It lapses then, unless it has been renewed.
    pub until: Nanos,
    /// Whether the memory can move again.
    pub is_movable: bool,
    /// Whether it waits within a call of the driver, so that its own memory cannot move.
    pub is_blocking: bool,
    /// How much is wanted beyond what is free.
    pub lack: u64,
    /// `None` while it is being served.
    pub delay: Option<Delay>,
    pub demand: Option<Demand>,
}

/// What a wish waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delay {
    /// Another is served first.
    Queue,
    /// The end of a busy equal's turn.
    Turn,
    /// A process of higher priority, which has not been idle for long enough.
    Higher,
    /// Memory that does not move: that of outsiders, of reserves, or of members that cannot give it.
    Room,
}

impl Delay {
    pub const ALL: [Self; 4] = [Self::Queue, Self::Turn, Self::Higher, Self::Room];
}

/// What is asked of one process. Amounts are of its [`Stock::movable`], so a demand that is read late does no harm.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Demand {
    /// That of the giver's holding.
    pub slot: usize,
    /// It is to keep no more than this, and no less than `floor`.
    pub keep: u64,
    pub floor: u64,
    /// Whether it may refuse if it has work.
    pub if_idle: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Move {
    pub is_out: bool,
    /// How much has moved, and how much is to.
    pub bytes: u64,
    pub goal: u64,
    pub began: Nanos,
    /// Zero while it goes on.
    pub ended: Nanos,
}

impl SwapTerms {
    /// Its place among those that want room. `is_for_good` says that it asks for memory which could never be taken back.
    pub fn rank(&self, is_for_good: bool, now: Nanos) -> i32 {
        match (now < self.grace_until, self.is_paused) {
            (true, _) if self.is_on && !is_for_good => i32::MAX,
            (false, true) => i32::MIN,
            _ => self.priority,
        }
    }
}

impl Swap {
    pub fn live_wish(&self, now: Nanos) -> Option<Wish> {
        self.wish.filter(|wish| now < wish.until)
    }

    /// How much it could give now, for all that is known.
    pub fn can_give(&self, now: Nanos) -> u64 {
        let is_unable = now > self.answered_at + SILENCE
            || self.hindrance.is_some_and(|(_, until)| now < until)
            || self.live_wish(now).is_some_and(|wish| wish.is_blocking);
        if is_unable { 0 } else { self.stock.movable.min(self.stock.spare.saturating_add(self.host_room)) }
    }

    /// Those that are remembered, the oldest first.
    pub fn recent_moves(&self) -> impl DoubleEndedIterator<Item = Move> + use<> {
        let (count, moves) = (self.move_count, self.moves);
        (count.saturating_sub(KEPT_MOVES as u64)..count)
            .map(move |number| moves[number as usize % KEPT_MOVES])
    }

    /// The one that goes on.
    pub fn present_move(&self) -> Option<Move> {
        self.recent_moves().next_back().filter(|it| it.ended == 0)
    }
}
