//! Kills, stops and failed calls of the driver in the middle of moves, after which every byte is right.
//!
//! Several domains play at once, each from a seed of its own. A round counts only if its mishap is known to have met
//! a move. `XSCHED_TEST_SEED` and `XSCHED_TEST_EVENTS` choose other rounds, or more.

use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use libc::{SIGCONT, SIGSTOP};
use sched_core::model::Phase;
use xsched_tests::Program;

use super::model::{How, Model};
use super::stage::{PIECE, Stage};
use crate::client::wait_for;
use crate::drill::number;
use crate::memory::caller::parse;
use crate::memory::stage::Mode;
use crate::memory::{MIB, OUT_OF_MEMORY};
use crate::rig::side_by_side;

const ROUNDS: u64 = 1000;
const DOMAINS: u64 = 20;
/// Each model has a block of each kind, of this size.
const BLOCK: usize = 4 * MIB;
const MODELS: usize = 3;
/// A piece is copied in 10 ms, so that even a loaded machine sees a move while it lasts.
const COPY_SPEED: usize = 100 * PIECE;
/// How the names of the mover's calls begin.
const CALLS: [&str; 16] = [
    "cuMemCreate",
    "cuMemMap",
    "cuMemSetAccess",
    "cuMemGetAccess",
    "cuMemUnmap",
    "cuMemRelease",
    "cuMemcpyDtoH",
    "cuMemcpyHtoD",
    "cuMemHostRegister",
    "cuCtxRecordEvent",
    "cuEventCreate",
    "cuEventRecord",
    "cuEventQuery",
    "cuEventSynchronize",
    "cuStreamCreate",
    "cuStreamSynchronize",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mishap {
    Kill,
    Stop,
    Failure,
}

const MISHAPS: [Mishap; 3] = [Mishap::Kill, Mishap::Stop, Mishap::Failure];

/// What the mishaps have met.
#[derive(Default)]
struct Tally {
    /// The phase of each process that was killed or stopped in its own move.
    movers: Vec<(Mishap, Phase)>,
    /// The lines of the stand-in's file.
    failed_calls: String,
    misses: usize,
}

struct Player<'a> {
    model: Model<'a>,
    /// What it has on the card when nothing is away.
    whole: usize,
    /// The answers that it owes, the next one first.
    owed: Vec<&'static str>,
}

impl Player<'_> {
    fn request(&mut self, request: &str, answer: &'static str) {
        self.model.child.send(request);
        self.owed.push(answer);
    }

    /// Takes the answers that have come, and says whether that was all.
    fn has_answered(&mut self) -> bool {
        while let Some(wanted) = self.owed.first() {
            let Some(line) = self.model.child.line_within(Duration::ZERO) else { return false };
            assert_eq!(line, *wanted);
            self.owed.remove(0);
        }
        true
    }

    fn settle(&mut self) {
        self.owed.drain(..).for_each(|wanted| self.model.child.expect(wanted));
    }
}

struct Game<'a> {
    stage: &'a Stage,
    rng: Rng,
    players: Vec<Player<'a>>,
    /// It has a higher priority and not the setting, so it takes at once from those that are busy.
    server: Model<'a>,
    /// Its answer is yet to be read.
    is_server_asking: bool,
    tally: &'a Mutex<Tally>,
}

impl<'a> Game<'a> {
    fn new(stage: &'a Stage, seed: u64, tally: &'a Mutex<Tally>) -> Self {
        let (rng, server) = (Rng::with_seed(seed), stage.model(&stage.fixed("server", 10)));
        let mut game = Self { stage, rng, players: Vec::new(), server, is_server_asking: false, tally };
        game.allow_failures(false);
        for _ in 0..MODELS {
            let player = game.new_player();
            game.players.push(player);
        }
        game
    }

    fn file(&self, name: &str) -> PathBuf {
        self.stage.domain.scratch().join(name)
    }

    fn allow_failures(&self, is_allowed: bool) {
        let path = self.file("no-failures");
        if is_allowed { fs::remove_file(path) } else { fs::write(path, "") }.unwrap();
    }

    fn failed_calls(&self) -> String {
        fs::read_to_string(self.file("failures")).unwrap_or_default()
    }

    /// The library's other threads use events and streams too.
    fn failures_in_moves(&self) -> usize {
        self.failed_calls()
            .lines()
            .filter(|call| call.starts_with("cuMem") || *call == "cuCtxRecordEvent")
            .count()
    }

    fn program(&mut self) -> Program {
        // Some are mates.
        let name = ["a", "b", "c", "d"][self.rng.usize(..4)];
        // If all calls failed in one process, it would seldom get as far as the last ones of a move.
        let calls = self.rng.choose_multiple(CALLS, CALLS.len() / 3);
        (self.stage.swapping(name, 0))
            .env("STANDIN_CUDA_COPY_SPEED", COPY_SPEED.to_string())
            .env("STANDIN_CUDA_FAIL", calls.join(","))
            .env("STANDIN_CUDA_FAIL_PERCENT", "30")
            .env("STANDIN_CUDA_FAIL_SEED", self.rng.u32(..).to_string())
    }

    fn new_player(&mut self) -> Player<'a> {
        let program = self.program();
        let mut model = self.stage.model(&program);
        for how in [How::Allocated, How::Mapped] {
            // After a failure, the others are left alone for a while.
            wait_for("loaded", || model.try_load(BLOCK, how), |answer| *answer != Err(OUT_OF_MEMORY))
                .unwrap();
        }
        Player { whole: model.resident() + model.away(), model, owed: Vec::new() }
    }

    /// Asks for what cannot be done without a move.
    fn provoke(&mut self) {
        let (has_server, has_second) = (self.rng.u8(..4) == 0, self.rng.u8(..4) == 0);
        self.rng.shuffle(&mut self.players);
        self.players.sort_by_cached_key(|player| player.model.swap().stock.away == 0);
        if has_server {
            let last = self.players.last_mut().expect("there are players");
            last.model.train();
            let bytes = self.stage.free_pages() + BLOCK;
            self.server.child.send(&format!("call dlsym cuMemAlloc_v2 [0] {bytes}"));
            self.is_server_asking = true;
        }
        for player in &mut self.players[..usize::from(!has_server) + usize::from(has_second)] {
            player.request("model step", "stepped");
        }
    }

    /// Whether all that was provoked is over.
    fn is_quiet(&mut self) -> bool {
        if self.is_server_asking
            && let Some(line) = self.server.child.line_within(Duration::ZERO)
        {
            self.is_server_asking = false;
            match parse(&line) {
                Ok(words) => self.server.free(words[0]),
                Err(status) => assert_eq!(status, OUT_OF_MEMORY),
            }
        }
        !self.is_server_asking && self.players.iter_mut().all(Player::has_answered)
    }

    /// The players that are in a move.
    fn movers(&self) -> Vec<(usize, Phase)> {
        let units = self.stage.domain.members();
        let phase_of = |(index, player): (usize, &Player)| {
            let unit = units.iter().find(|unit| unit.pid == player.model.pid())?;
            matches!(unit.swap.phase, Phase::Leaving | Phase::Returning).then_some((index, unit.swap.phase))
        };
        self.players.iter().enumerate().filter_map(phase_of).collect()
    }

    /// Kills or stops a player, and says whether a move was under way then.
    fn upset(&mut self, mishap: Mishap) -> bool {
        let wanted = [Phase::Leaving, Phase::Returning][self.rng.usize(..2)];
        let (delay, pause) = (self.rng.u64(..8000), self.rng.u64(..60_000));
        let bystander = (self.rng.u8(..4) == 0).then(|| self.rng.usize(..MODELS));
        let look = || (self.movers().into_iter().find(|it| it.1 == wanted), self.is_quiet());
        let (Some((mover, _)), _) =
            wait_for("moving", look, |(mover, is_quiet)| mover.is_some() || *is_quiet)
        else {
            return false;
        };
        thread::sleep(Duration::from_micros(delay));

        // A kill is preceded by a stop too, so that the table tells where it falls.
        let victim = bystander.unwrap_or(mover);
        let child = &self.players[victim].model.child;
        child.signal(SIGSTOP);
        child.wait_until_still();
        let movers = self.movers();
        let own = movers.iter().filter(|it| it.0 == victim).map(|it| (mishap, it.1));
        self.tally.lock().unwrap().movers.extend(own);
        if mishap == Mishap::Kill {
            let outcome = self.players.remove(victim).model.caller.child.kill();
            assert!(outcome.status.code().is_none(), "it had ended by itself: {outcome}");
        } else {
            // Now and then it lasts until the others have given up on it.
            thread::sleep(Duration::from_micros(if pause % 40 == 0 { 2_500_000 } else { pause }));
            child.signal(SIGCONT);
        }
        !movers.is_empty()
    }

    /// Says whether the round counts.
    fn play(&mut self, mishap: Mishap) -> bool {
        let failed = self.failures_in_moves();
        let enough = failed + self.rng.usize(1..=2);
        self.allow_failures(mishap == Mishap::Failure);
        self.provoke();
        let has_met_a_move = if mishap == Mishap::Failure {
            let look = || (self.failures_in_moves(), self.is_quiet());
            wait_for("failing", look, |&(count, is_quiet)| count >= enough || is_quiet).0 > failed
        } else {
            self.upset(mishap)
        };
        self.allow_failures(false);

        self.players.iter_mut().for_each(|player| player.request("model rest", "resting"));
        wait_for("answering", || self.is_quiet(), |is_quiet| *is_quiet);
        // In this order it takes only one more move.
        self.players.sort_by_cached_key(|player| player.model.swap().stock.away);
        for player in &mut self.players {
            player.request("model verify", "right");
            player.settle();
        }
        if self.players.len() < MODELS {
            let player = self.new_player();
            self.players.push(player);
        }
        has_met_a_move
    }

    /// Nothing has leaked, and the accounts are right.
    fn end(self) {
        self.tally.lock().unwrap().failed_calls += &self.failed_calls();
        for Player { mut model, whole, .. } in self.players {
            model.verify();
            wait_for("whole", || (model.resident(), model.held()), |amounts| *amounts == (whole, whole));
            model.end();
        }
    }
}

/// Its card holds the contexts and small allocations of all, and all blocks but one.
fn stage(mode: Mode) -> Stage {
    let fixed = if mode == Mode::Heard { (2 * MODELS + 1) * PIECE } else { PIECE };
    Stage::with_card(mode, fixed + 5 * BLOCK)
}

#[test]
fn every_byte_is_right_after_mishaps_in_the_middle_of_moves() {
    not_on_gpu!();
    let (seed, rounds) = (number("XSCHED_TEST_SEED", 1), number("XSCHED_TEST_EVENTS", ROUNDS) as usize);
    eprintln!("XSCHED_TEST_SEED={seed}");
    let tally = Mutex::new(Tally::default());
    side_by_side(0..DOMAINS, |domain| {
        let stage = stage([Mode::Heard, Mode::Unheard][domain as usize % 2]);
        let mut game = Game::new(&stage, seed * DOMAINS + domain, &tally);
        for round in (domain as usize..rounds).step_by(DOMAINS as usize) {
            let mishap = MISHAPS[round % MISHAPS.len()];
            let misses = (0..50).position(|_| game.play(mishap));
            let misses = misses.unwrap_or_else(|| panic!("in round {round}, no {mishap:?} met a move"));
            tally.lock().unwrap().misses += misses;
        }
        game.end();
    });

    let Tally { movers, failed_calls, misses } = tally.into_inner().unwrap();
    for mishap in [Mishap::Kill, Mishap::Stop] {
        for phase in [Phase::Leaving, Phase::Returning] {
            let count = movers.iter().filter(|it| **it == (mishap, phase)).count();
            eprintln!("{count} times a {mishap:?} of a process that was {phase:?}");
            assert!(count >= rounds / 20, "only {count} times a {mishap:?} while {phase:?}");
        }
    }
    for call in CALLS {
        let count = failed_calls.lines().filter(|line| line.starts_with(call)).count();
        eprintln!("{count} times a failure of {call}");
        assert!(count >= rounds / 500, "{call} has failed only {count} times");
    }
    eprintln!("{misses} more rounds have met no move");
}
