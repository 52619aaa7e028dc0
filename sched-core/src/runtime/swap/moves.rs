//! Keeping the record of a process's moves, for people.

use crate::model::time::{MILLISECOND, Nanos};
use crate::model::{Bytes, KEPT_MOVES, Move, Swap};
use crate::os::clock;
use crate::runtime::memory::MemoryAccount;

#[derive(Default)]
pub(super) struct Moves {
    /// The one that goes on. It is published once it has moved something.
    present: Option<(&'static MemoryAccount, Move)>,
    /// When something last moved.
    pub moved_at: Nanos,
    /// How long the latest move takes as a whole, at its pace so far.
    pub length: Nanos,
}

impl Moves {
    /// The account from which memory is moving out.
    pub fn leaving(&self) -> Option<&'static MemoryAccount> {
        self.present.filter(|(_, it)| it.is_out).map(|(account, _)| account)
    }

    /// Runs `batch` as a part of a move, of which `left` bytes are still to come.
    pub fn count<T>(
        &mut self,
        account: &'static MemoryAccount,
        is_out: bool,
        left: u64,
        batch: impl FnOnce() -> T,
    ) -> T {
        if self.present.is_some_and(|(its, it)| !std::ptr::eq(its, account) || it.is_out != is_out) {
            self.end();
        }
        let (_, present) =
            self.present.get_or_insert((account, Move { is_out, began: clock::now(), ..Move::default() }));
        let before = account.swap().stock.away;
        let result = batch();
        account.change_swap(|swap| {
            let (after, total) =
                (swap.stock.away, if is_out { &mut swap.moved_out } else { &mut swap.moved_in });
            let bytes = if is_out { after.saturating_sub(before) } else { before.saturating_sub(after) };
            if bytes > 0 {
                *total += bytes;
                swap.move_count += u64::from(present.bytes == 0);
                (present.goal, present.bytes) = (present.bytes + left.max(bytes), present.bytes + bytes);
                (*newest(swap), self.moved_at) = (*present, clock::now());
                let part = present.bytes as f64 / present.goal as f64;
                self.length = ((self.moved_at - present.began) as f64 / part) as Nanos;
            }
        });
        result
    }

    pub fn end(&mut self) {
        if let Some((account, Move { is_out, bytes, began, .. })) =
            self.present.take().filter(|it| it.1.bytes > 0)
        {
            account.change_swap(|swap| newest(swap).ended = self.moved_at);
            let (way, took) = (if is_out { "out" } else { "in" }, (self.moved_at - began) / MILLISECOND);
            log::info!("{}: {} swapped {way} in {took} ms", account.device_name(), Bytes(bytes));
        }
    }
}

fn newest(swap: &mut Swap) -> &mut Move {
    &mut swap.moves[(swap.move_count - 1) as usize % KEPT_MOVES]
}
