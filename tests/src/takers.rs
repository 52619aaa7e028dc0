//! Drives the clients that are built on `tests/c/taker.h`, and has the checks of memory that their APIs share.

use std::fs;
use std::ops::{Deref, DerefMut};

use sched_core::model::{Memory, Request, Size};
use sched_core::table::{self, Admin};

use crate::{Child, Domain, Outcome, Program, wait_until};

pub const MIB: u64 = 1 << 20;
/// The memory of each device.
pub const CARD: u64 = 1 << 30;

/// Lets a client that is compiled in the domain's scratch folder include the header.
pub fn write_header(domain: &Domain) {
    fs::write(domain.scratch().join("taker.h"), include_str!("../c/taker.h"))
        .expect("the scratch folder is writable");
}

/// A running client.
pub struct Taker<'a> {
    domain: &'a Domain,
    child: Child,
}

/// What a client is shown of its device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Card {
    pub total: u64,
    /// The most that one allocation may have.
    pub largest: u64,
    pub free: u64,
}

impl<'a> Taker<'a> {
    pub fn start(domain: &'a Domain, program: &Program) -> Self {
        Self { domain, child: program.spawn() }
    }

    /// The slot, or the API's status.
    #[track_caller]
    pub fn try_take(&mut self, kind: &str, bytes: u64) -> Result<u64, i64> {
        let answer = self.ask(&format!("take {kind} {bytes}"));
        match answer.strip_prefix("error ") {
            Some(status) => Err(status.parse().expect("a status")),
            None => Ok(answer.parse().expect("a slot")),
        }
    }

    #[track_caller]
    pub fn take(&mut self, kind: &str, bytes: u64) -> u64 {
        self.try_take(kind, bytes).unwrap_or_else(|status| panic!("{bytes} bytes of {kind}: {status}"))
    }

    #[track_caller]
    pub fn give(&mut self, slot: u64) {
        self.run(&format!("give {slot}"));
    }

    /// A request that has nothing to say.
    #[track_caller]
    pub fn run(&mut self, request: &str) {
        assert_eq!(self.ask(request), "", "{request}");
    }

    #[track_caller]
    pub fn number(&mut self, request: &str) -> u64 {
        let answer = self.ask(request);
        answer.parse().unwrap_or_else(|_| panic!("{request}: {answer:?}"))
    }

    #[track_caller]
    pub fn card(&mut self) -> Card {
        let numbers: Vec<u64> = self.ask("card").split(' ').map(|it| it.parse().expect("a number")).collect();
        Card { total: numbers[0], largest: numbers[1], free: numbers[2] }
    }

    /// Its account on each device that it has joined.
    pub fn accounts(&self) -> Vec<Memory> {
        self.domain.members().iter().filter(|unit| unit.pid == self.pid()).map(|unit| unit.memory).collect()
    }

    /// What counts for it on all devices.
    pub fn held(&self) -> u64 {
        self.accounts().iter().map(|account| account.held).sum()
    }

    /// For a driver that frees memory on a thread of its own.
    #[track_caller]
    pub fn wait_until_it_holds(&self, bytes: u64) {
        wait_until(&format!("it holds {bytes} bytes, not {}", self.held()), || self.held() == bytes);
    }

    #[track_caller]
    pub fn finish(self) -> Outcome {
        self.child.finish()
    }
}

impl Deref for Taker<'_> {
    type Target = Child;

    fn deref(&self) -> &Child {
        &self.child
    }
}

impl DerefMut for Taker<'_> {
    fn deref_mut(&mut self) -> &mut Child {
        &mut self.child
    }
}

/// One API's client, on a device with [`CARD`] bytes that tells what is free.
pub struct Takers<'a> {
    pub domain: &'a Domain,
    pub program: Program,
    /// Each way to allocate that counts, with its status for a lack of memory. The first is the plainest.
    pub kinds: &'a [(&'a str, i64)],
}

impl<'a> Takers<'a> {
    /// A client with these variables.
    pub fn start(&self, settings: &[(&str, &str)]) -> Taker<'a> {
        let program =
            settings.iter().fold(self.program.clone(), |program, (name, value)| program.env(name, value));
        Taker::start(self.domain, &program)
    }

    pub fn limited(&self, limit: &str) -> Taker<'a> {
        self.start(&[("XSCHED_MEMORY", limit)])
    }

    pub fn assert_each_kind_counts_up_to_the_limit(&self) {
        let mut taker = self.limited("48m");
        for &(kind, lack) in self.kinds {
            let first = taker.take(kind, 32 * MIB);
            assert_eq!(taker.held(), 32 * MIB, "{kind}");
            assert_eq!(taker.try_take(kind, 18 * MIB), Err(lack), "{kind}");
            let second = taker.take(kind, 16 * MIB);
            assert_eq!((taker.held(), taker.try_take(kind, 2 * MIB)), (48 * MIB, Err(lack)), "{kind}");
            taker.give(first);
            let third = taker.take(kind, 32 * MIB);
            [second, third].into_iter().for_each(|slot| taker.give(slot));
            taker.wait_until_it_holds(0);
        }
        assert_eq!(taker.accounts()[0].peak, 48 * MIB);
        taker.finish().assert_one_warning(&["out of memory", "18 MiB", "limit of 48 MiB"]);
    }

    /// The request `bad` tries bad arguments with 64 MiB, and prints each status.
    pub fn assert_answers_are_the_drivers(&self) {
        let answers = |mut taker: Taker, takes: bool| {
            let mut answers = vec![taker.ask("bad")];
            assert!(taker.accounts().iter().all(|account| account.peak == 0), "a failed call has counted");
            if takes {
                answers.push(taker.ask("card"));
                answers.extend(
                    self.kinds.iter().map(|(kind, _)| taker.ask(&format!("take {kind} {}", 8 * MIB))),
                );
                answers.push(taker.ask("card"));
            }
            let held = taker.held();
            taker.finish().assert_clean();
            (answers, held)
        };
        let (unloaded, _) = answers(Taker::start(self.domain, &self.program.unloaded()), true);
        assert!(unloaded[0].split_whitespace().all(|status| status != "0"), "{unloaded:?}");
        assert_eq!(answers(self.start(&[]), true), (unloaded.clone(), self.kinds.len() as u64 * 8 * MIB));
        assert_eq!(answers(self.limited("16m"), false).0, unloaded[..1]);
    }

    pub fn assert_the_card_is_the_limit(&self) {
        let real = Taker::start(self.domain, &self.program.unloaded()).card();
        assert!(real.total == CARD && real.largest > 64 * MIB && real.largest < CARD / 2, "{real:?}");
        let mut taker = self.limited("64m");
        assert_eq!(taker.card(), Card { total: 64 * MIB, largest: 64 * MIB, free: 64 * MIB });
        assert_eq!(taker.accounts(), [], "asking has joined the device");
        taker.take(self.kinds[0].0, 24 * MIB);
        assert_eq!(taker.card(), Card { total: 64 * MIB, largest: 64 * MIB, free: 40 * MIB });

        let admin = Admin::open(&table::Domain::new(Some(&self.domain.path()))).expect("there is a table");
        let request = Request { memory: Some(Size::Bytes(CARD / 2)), ..Request::default() };
        admin.steer(taker.pid(), &request).expect("it is a member");
        let raised = Card { total: CARD / 2, largest: real.largest, free: CARD / 2 - 24 * MIB };
        wait_until("it is shown the new limit", || taker.card() == raised);
        taker.take(self.kinds[0].0, 128 * MIB);
        taker.finish().assert_clean();
    }

    pub fn assert_racers_fill_the_limit_exactly(&self) {
        let mut racers = [(); 2].map(|()| self.start(&[("XSCHED_JOB", "racers"), ("XSCHED_MEMORY", "400m")]));
        for (racer, (kind, _)) in racers.iter_mut().zip([self.kinds[0], self.kinds[self.kinds.len() - 1]]) {
            racer.card();
            racer.send(&format!("race {kind} {} 4", 2 * MIB));
        }
        let blocks = racers.each_mut().map(|racer| racer.line().parse::<u64>().expect("a number"));
        assert_eq!(blocks[0] + blocks[1], 200);
        for (racer, blocks) in racers.iter().zip(blocks) {
            racer.wait_until_it_holds(blocks * 2 * MIB);
        }
        assert_eq!(racers.iter().map(|racer| racer.accounts()[0].peak).max(), Some(400 * MIB));
        for racer in racers {
            racer.finish().assert_one_warning(&["limit of 400 MiB"]);
        }
    }

    pub fn assert_a_reserve_is_neither_taken_nor_shown(&self) {
        let plain = self.kinds[0].0;
        let mut server = self.start(&[("XSCHED_NAME", "server"), ("XSCHED_RESERVE", "900m")]);
        server.take(plain, 100 * MIB);
        let mut other = self.start(&[]);
        let Card { total, free, .. } = other.card();
        assert_eq!((total, free), (CARD, 124 * MIB));
        other.take(plain, free);
        assert_eq!(other.card().free, 0);
        for &(kind, lack) in self.kinds {
            assert_eq!(other.try_take(kind, 2 * MIB), Err(lack), "{kind}");
        }
        (0..4).for_each(|_| _ = server.take(plain, 200 * MIB));
        server.finish().assert_clean();
        other.take(plain, 200 * MIB);
        other.finish().assert_one_warning(&["out of memory", "server", "reserves 900 MiB"]);
    }

    /// `work` runs a program of a lower priority on the same device, and returns once that is idle.
    pub fn assert_a_taker_is_listed_and_no_rival(&self, work: impl FnOnce() -> Child) {
        let mut taker = self.start(&[("XSCHED_PRIORITY", "10")]);
        taker.take(self.kinds[0].0, 8 * MIB);
        let worker = work();
        let members = self.domain.members();
        let [own, other] = [taker.pid(), worker.pid()].map(|pid| members.iter().find(|unit| unit.pid == pid));
        let (own, other) = own.zip(other).expect("both are listed");
        assert_eq!(
            (own.is_dormant, own.device, own.memory.held, own.memory.total),
            (true, other.device, 8 * MIB, CARD)
        );
        assert!(!other.is_dormant && !own.is_active, "{members:#?}");
        assert_eq!(self.domain.assert_scheduled(worker.finish().assert_clean().pid).holds, 0);
        taker.finish().assert_clean();
    }
}
