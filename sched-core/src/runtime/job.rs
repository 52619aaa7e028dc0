//! A process's place in its job: finding the card and the mates, and leaving for a job of its own.

use super::steering::Steering;
use crate::model::time::Nanos;
use crate::model::{Entry, Job, JobId, Named, Request};
use crate::os::{self, clock};
use crate::settings::{self, Settings};
use crate::table::{Asked, Card, NewCard, Table, Words};

#[derive(Default)]
pub(super) struct OwnJob {
    /// What the card said last, or is to say if this process makes it.
    pub known: NewCard,
    pub named: Named,
    /// Those of the job that the process is when it is one by itself.
    own_id: JobId,
    own_name: String,
    /// Where the card is.
    place: Option<usize>,
    /// The card's settings and its count of changes, when they were last read.
    seen: Words,
    changes: Option<u32>,
    /// Whether the mates have been told of this process since it has been in their table.
    is_announced: bool,
    /// What the program has asked for its job before there was a card.
    pub unsent: Request,
    pub has_new_name: bool,
}

impl OwnJob {
    /// `unique` tells this process from all others.
    pub fn new(settings: &Settings, unique: u64) -> Self {
        let (user, key) = (os::user(), settings::job_key().filter(|_| settings.is_shared));
        let own_id = JobId::of(user, &unique.to_le_bytes());
        let is_name_given = !settings.name.is_empty();
        let name =
            if is_name_given { settings.name.clone() } else { settings::job::name_of(std::env::args_os()) };
        let own_name = name.clone();
        let job = Job { id: key.as_ref().map_or(own_id, |key| JobId::of(user, key.as_bytes())), name, user };
        let is_lasting = key.is_some_and(|key| settings::job::is_unique(&key));
        let known = NewCard { job, is_name_given, is_lasting, began: clock::date() };
        Self { known, named: settings.named(), own_id, own_name, ..Self::default() }
    }

    pub fn id(&self) -> JobId {
        self.known.job.id
    }

    pub fn card<'a>(&self, table: &'a Table) -> Option<&'a Card> {
        table.jobs().at(self.place?, self.id())
    }

    /// To be called when the process has moved to another table.
    pub fn forget_card(&mut self) {
        (self.place, self.changes, self.is_announced) = (None, None, false);
    }

    /// Keeps the card from being taken for that of an ended job. Of two that a race has made, all come to use the first.
    pub fn confirm(&mut self, table: &Table) {
        if self.place != table.jobs().place_of(self.id()) {
            self.forget_card();
        }
        self.card(table).inspect(|card| card.touch());
    }

    /// Whether [`Self::follow`] or [`Self::grace`] has anything to do.
    pub fn has_news(&self, table: &Table) -> bool {
        self.card(table).is_none_or(|card| {
            (card.steered.words(), Some(card.changes())) != (self.seen, self.changes)
                || card.grace.end(clock::now).is_some()
        })
    }

    /// Passes on the end of the process's `own` grace, and returns that of the job's.
    pub fn grace(&self, table: &Table, own: Option<Nanos>) -> Option<Nanos> {
        let Some(card) = self.card(table) else { return own };
        own.inspect(|end| card.grace.extend_to(*end));
        card.grace.end(clock::now).max(own)
    }

    /// Brings what `steering` knows of the job up to date. Returns what has been set for the job meanwhile.
    pub fn follow(&mut self, table: &Table, steering: &mut Steering) -> Asked {
        let Some(card) = self.card(table).or_else(|| self.open(table, steering)) else {
            steering.named_by_job = steering.named_by_job.or(self.named);
            return Asked::default();
        };
        if std::mem::take(&mut self.has_new_name) {
            card.rename(&self.known.job.name);
        }
        card.steer(&std::mem::take(&mut self.unsent), false);
        if self.changes.replace(card.changes()) != Some(card.changes()) {
            let older = self.meet_mates(card, table, steering);
            let named = Request { share: self.named.share, cap: self.named.cap, ..Request::default() };
            // What root has set for the job holds for all that it starts.
            let Request { share, cap, .. } = named.without(&card.steered.read().by_root.binding());
            if older.contradicts(Named { share, cap }) {
                (steering.set_for_job, steering.named_by_job) = (Named::default(), self.named);
                // It takes root's orders along, and nothing else.
                let by_root = card.steered.read_after(&mut self.seen).by_root;
                self.leave(table, steering);
                self.follow(table, steering);
                return Asked { by_root, ..Asked::default() };
            }
            (self.known.job.name, self.known.began) = (card.job().name, card.began());
        }
        card.steered.read_after(&mut self.seen)
    }

    fn open<'a>(&mut self, table: &'a Table, steering: &Steering) -> Option<&'a Card> {
        let is_old = table.jobs().place_of(self.id()).is_some();
        (self.place, self.changes) = (table.jobs().open(&self.known), None);
        let card = self.card(table)?;
        if is_old && !self.known.is_lasting && !self.is_announced && self.mates(table, steering).is_empty() {
            card.fill(&self.known);
        } else if self.known.is_name_given {
            card.offer_name(&self.known.job.name);
        }
        Some(card)
    }

    /// One entry of each, the oldest first, with what it has named.
    fn mates(&self, table: &Table, steering: &Steering) -> Vec<(Entry, Named)> {
        let now = clock::now();
        let mate = |index: usize| {
            let entry = table.slot(index)?.read(now)?;
            let is_mate =
                usize::from(entry.agent_slot) == index && !entry.status.hints.is_sibling_of(&steering.hints);
            Some((entry, table.details(index)?.named())).filter(|_| is_mate)
        };
        let mut mates: Vec<_> = if self.id() == self.own_id {
            Vec::new()
        } else {
            table.slots_of(self.id()).filter_map(mate).collect()
        };
        // One that has been killed must not decide anything. Of many, only those that would are asked after.
        let mut has_found_one = false;
        mates.retain(|(entry, named)| {
            let is_sure = has_found_one && !named.contradicts(self.named);
            let lives = is_sure || !table.reap(entry.agent_slot.into());
            has_found_one |= lives;
            lives
        });
        mates.sort_by_key(|(entry, _)| entry.status.hints.joined_at);
        mates
    }

    /// Returns what the older ones have named.
    fn meet_mates(&self, card: &Card, table: &Table, steering: &mut Steering) -> Named {
        let mates = self.mates(table, steering);
        let launcher = card.launcher().filter(|(_, named)| *named != Named::default());
        let first =
            launcher.filter(|(launcher, _)| launcher.is_alive() == Some(true)).map(|(_, named)| named);
        let (older, younger) = mates.split_at(
            mates.partition_point(|(entry, _)| entry.status.hints.joined_at < steering.hints.joined_at),
        );
        let add = |named: Named, (_, later): &(Entry, Named)| {
            if named.contradicts(*later) { named } else { named.or(*later) }
        };
        let older = older.iter().fold(first.unwrap_or_default(), add);
        steering.named_by_job = younger.iter().fold(older.or(self.named), add);
        steering.hints.has_mates = !mates.is_empty();
        older
    }

    /// Makes the process a job of its own, with the share and the cap that it has now.
    pub fn leave(&mut self, table: &Table, steering: &mut Steering) {
        self.card(table).inspect(|card| card.note_change());
        (self.named, steering.hints.has_mates) = (steering.named_by_job, false);
        self.known.job.name = self.own_name.clone();
        (self.known.job.id, steering.hints.job) = (self.own_id, self.own_id);
        (self.known.is_lasting, self.known.began, self.seen) = (false, clock::date(), Words::default());
        self.forget_card();
    }

    /// To be called once the process has published its entries. Says whether it has to look for its mates again: of two
    /// that join at once, one then sees the other.
    pub fn announce(&mut self, table: &Table, steering: &Steering) -> bool {
        let Some(card) = self.card(table).filter(|_| !self.is_announced) else { return false };
        self.is_announced = true;
        card.note_change();
        let own = steering.process_hints();
        for (Entry { status, agent_slot, .. }, _) in self.mates(table, steering) {
            if (status.hints.has_mates, status.hints.share, status.hints.cap) != (true, own.share, own.cap) {
                table.wake(agent_slot);
            }
        }
        self.id() != self.own_id
    }
}
