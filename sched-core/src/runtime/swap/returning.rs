//! The mover's part when the process's memory is to come back.

use super::asker::{Asker, BRIEF_NAP, NAP, Need, least_move};
use super::giving::{BATCH, MOST_RETRIES, RETRY};
use super::movables::Setback;
use super::standstill::Standstill;
use crate::model::time::{MILLISECOND, Nanos, SECOND};
use crate::model::{Bytes, Delay, Hindrance};
use crate::plan::swap::Choice;
use crate::runtime::memory::MemoryAccount;
use crate::warn_once;

/// For how long there must be room before the memory of an idle process comes back, and a wait goes unexplained.
const SETTLING: Nanos = SECOND;
/// How often a process looks that may have to wait for long.
const LONG_NAP: Nanos = 20 * MILLISECOND;

/// It lasts until all memory is back.
#[derive(Default)]
pub(super) struct Returning {
    pub asker: Option<Asker>,
    /// Whether `resume` has come after `xsched swap`. The process then asks for room as if it had work, but not for long.
    pub is_recalled: bool,
    /// Whether the program has met an error that ends all its work.
    pub is_dead: bool,
    /// Since when the memory has lacked room though a call waits for it, and since when it has fitted though none does.
    pub lacks_since: Option<Nanos>,
    fits_since: Option<Nanos>,
    has_explained: bool,
    /// How many calls of the driver have failed in a row.
    failures: u32,
}

impl Returning {
    /// Asks for room, and brings back what fits meanwhile. Returns when to come again.
    pub fn come_back(
        &mut self,
        still: &mut Standstill,
        account: &'static MemoryAccount,
        now: Nanos,
    ) -> Nanos {
        let (movables, away) = (still.shared.movables, account.swap().stock.away);
        let gauge = &|| movables.free_memory(account);
        self.asker.take_if(|asker| !std::ptr::eq(asker.account(), account));
        let choice = self.asker.get_or_insert_with(|| Asker::new(account, Need::Return)).step(away, gauge);
        self.lacks_since = (choice == Choice::Wait(Delay::Room)).then(|| self.lacks_since.unwrap_or(now));
        if let Choice::Wait(delay) = choice {
            let is_brief = matches!(delay, Delay::Queue | Delay::Turn);
            self.is_recalled &=
                is_brief || self.asker.as_ref().is_some_and(|asker| now < asker.since() + SETTLING / 2);
            if self.lacks_since.is_some_and(|since| now > since + SETTLING)
                && !std::mem::replace(&mut self.has_explained, true)
            {
                let (name, (census, of_swap)) = (account.device_name(), account.census(gauge()));
                let (away, total) = (Bytes(away), Bytes(census.total));
                log::warn!(
                    "this process waits for room for {away} that it has swapped out of {name}. Of {total}, {census}.{of_swap}"
                );
            }
            still.rest();
            return now + if is_brief { NAP } else { LONG_NAP };
        }
        match self.move_in(still, account) {
            Ok(0) | Err(Setback::NoRoom) if choice == Choice::Fits => {
                self.asker.iter_mut().for_each(Asker::note_failure);
                now + MILLISECOND
            }
            Ok(0) | Err(Setback::NoRoom) => now + BRIEF_NAP,
            Err(Setback::Driver) if self.failures >= MOST_RETRIES => {
                warn_once!("this process waits for its memory: {}", Hindrance::Driver.reason());
                self.asker = None;
                now + SETTLING
            }
            Err(Setback::Driver) => now + RETRY,
            Ok(_) | Err(Setback::Dead) => now,
        }
    }

    /// An idle process takes nobody's room, and leaves the room that has just come free to whoever is about to use it.
    pub fn come_back_at_leisure(
        &mut self,
        still: &mut Standstill,
        account: &'static MemoryAccount,
        now: Nanos,
    ) -> Nanos {
        (self.asker, self.lacks_since) = (None, None);
        let movables = still.shared.movables;
        let has_room = |account: &'static MemoryAccount| {
            let away = account.swap().stock.away;
            let free = || account.unreserved_free(&|| movables.free_memory(account));
            away == 0 || (!account.is_serving_another(now) && free().is_some_and(|free| free >= away))
        };
        self.fits_since =
            still.shared.accounts().into_iter().all(has_room).then(|| self.fits_since.unwrap_or(now));
        if self.fits_since.is_some_and(|since| now >= since + SETTLING) {
            if self.move_in(still, account).is_ok_and(|bytes| bytes > 0) {
                return now;
            }
            self.fits_since = None;
        }
        still.rest();
        now + SETTLING / 2
    }

    fn move_in(&mut self, still: &mut Standstill, account: &'static MemoryAccount) -> Result<u64, Setback> {
        let (movables, away) = (still.shared.movables, account.swap().stock.away);
        let room = account.unreserved_free(&|| movables.free_memory(account)).unwrap_or(away);
        let bytes = room.min(BATCH * least_move(account.total()))..=room;
        let moved = still.moving(account, false, away, || movables.move_in(account, bytes));
        self.failures = if moved == Err(Setback::Driver) { self.failures + 1 } else { 0 };
        self.is_dead = moved == Err(Setback::Dead);
        moved
    }
}
