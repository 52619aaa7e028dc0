//! A process's place in its job: finding the card and the mates, and leaving for a job of its own.

use super::steering::Steering;
use crate::model::time::Nanos;
use crate::model::{Entry, Job, JobId, Named, Request};
use crate::os::{self, Process, clock};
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
    /// The job that it has left, and the settings on that one's card when they were last read.
    origin: Option<(JobId, Words)>,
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
        let (user, key) =
            (os::user(), Some(&settings.job).filter(|key| settings.is_shared && !key.is_empty()));
        let own_id = JobId::of(user, &unique.to_le_bytes());
        let is_name_given = !settings.name.is_empty();
        let name =
            if is_name_given { settings.name.clone() } else { settings::job::name_of(std::env::args_os()) };
        let own_name = name.clone();
        let job = Job { id: key.as_ref().map_or(own_id, |key| JobId::of(user, key.as_bytes())), name, user };
        let is_lasting = key.is_some_and(|key| settings::job::is_unique(key));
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
            (self.known.job.name, self.known.began) = (card.job().name, card.began());
            let older = self.meet_mates(card, table, steering);
            // What root has set for the job holds for all that it starts.
            let named = Request::from(self.named).without(&card.steered.read().by_root.binding());
            if older.contradicts(named.into()) {
                (steering.set_for_job, steering.named_by_job) = (Named::default(), self.named);
                // It takes root's orders along, and nothing else.
                let by_root = card.steered.read_after(&mut self.seen).by_root;
                self.leave(table, steering);
                self.follow(table, steering);
                return Asked { by_root, ..Asked::default() };
            }
        }
        card.steered.read_after(&mut self.seen)
    }

    /// What root has set meanwhile for the job that it has left. No user gets out of root's reach by leaving.
    pub fn follow_origin(&mut self, table: &Table) -> Asked {
        let read = |(job, seen): &mut (JobId, Words)| {
            Some(table.jobs().find(*job)?.steered.read_after(seen).by_root)
        };
        Asked { by_root: self.origin.as_mut().and_then(read).unwrap_or_default(), ..Asked::default() }
    }

    /// For a process that steers its job without being a member. The card then lasts for as long as it does.
    pub fn keep_card(&self, table: &Table) {
        if let Some((card, this)) = self.card(table).filter(|_| !self.known.is_lasting).zip(Process::this()) {
            card.launch(this, Named::default());
        }
    }

    pub fn is_shared(&self) -> bool {
        self.id() != self.own_id
    }

    fn open<'a>(&mut self, table: &'a Table, steering: &Steering) -> Option<&'a Card> {
        let is_old = table.jobs().place_of(self.id()).is_some();
        (self.place, self.changes) = (table.jobs().open(&self.known), None);
        let card = self.card(table)?;
        let has_launcher = || card.launcher().is_some_and(|(launcher, _)| launcher.is_alive() != Some(false));
        if is_old
            && !has_launcher()
            && !self.known.is_lasting
            && !self.is_announced
            && self.mates(table, steering).is_empty()
        {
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

    /// Makes the process a job of its own, with the settings that it has now.
    pub fn leave(&mut self, table: &Table, steering: &mut Steering) {
        self.card(table).inspect(|card| card.note_change());
        (self.named, steering.hints.has_mates) = (steering.named_by_job, false);
        let (name, pid) = (&self.own_name, std::process::id());
        self.known.job.name =
            if *name == self.known.job.name { format!("{name}.{pid}") } else { name.clone() };
        self.origin = Some((self.id(), self.seen)).filter(|_| self.known.job.user != 0);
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
        self.is_shared()
    }
}
