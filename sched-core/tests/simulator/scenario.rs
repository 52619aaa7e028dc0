//! Random worlds. `XSCHED_TEST_SEEDS` sets how many there are for each policy.

use fastrand::Rng;
use sched_core::clock::{MICROSECOND, MILLISECOND, Nanos};
use sched_core::model::{DeviceId, Hints, Level, Policy};

use crate::load::{ENDLESS, Load};
use crate::world::World;

pub struct Scenario {
    pub policy: Policy,
    pub seed: u64,
    pub rng: Rng,
}

/// Every policy with every seed.
pub fn all() -> impl Iterator<Item = Scenario> {
    let seeds = std::env::var("XSCHED_TEST_SEEDS").map_or(2, |seeds| seeds.parse().expect("not a number"));
    let scenario = |policy: Policy, seed: u64| Scenario {
        policy,
        seed,
        rng: Rng::with_seed(seed << 8 | u64::from(policy.number())),
    };
    (0..seeds).flat_map(move |seed| Policy::all().map(move |policy| scenario(policy, seed)))
}

impl std::fmt::Debug for Scenario {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}, seed {}", self.policy.name(), self.seed)
    }
}

impl Scenario {
    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// From `least` to `most` milliseconds.
    pub fn span(&mut self, least: u64, most: u64) -> Nanos {
        self.rng.u64(least * MILLISECOND..=most * MILLISECOND)
    }

    /// Even seeds are at level 3, and odd ones at level 2.
    pub fn empty_world(&mut self) -> World {
        let level = crate::LEVELS[self.seed as usize % 2];
        World::seeded(self.policy, level, self.seed).after(self.span(0, 1000))
    }

    pub fn hints(&mut self) -> Hints {
        let (deadline, laxity, any_share) = (self.span(5, 100), self.span(1, 50), self.rng.u8(5..100));
        Hints {
            priority: self.pick(&[-1, 0, 0, 0, 1]),
            cpu_priority: self.pick(&[-5, 0, 0]),
            share: self.pick(&[100, 100, any_share]),
            cap: self.pick(&[100, 100, 100, 20, 60]),
            deadline: self.pick(&[0, deadline]),
            laxity: self.pick(&[0, laxity]),
            k: self.pick(&[0, 0, 0, 2]),
            ..Hints::default()
        }
    }

    pub fn load(&mut self) -> Load {
        if self.rng.u8(..6) == 0 { Load::Once(self.span(1, 1500)) } else { self.brief_load() }
    }

    /// One whose overruns are soon repaid.
    pub fn brief_load(&mut self) -> Load {
        let loads = [
            Load::Idle,
            ENDLESS,
            Load::Endless(self.span(1, 60)),
            Load::Periodic { work: self.span(1, 10), period: self.span(15, 120) },
            Load::Syncing { kernel: self.span(1, 5), gap: self.pick(&[10, 500, 5000]) * MICROSECOND },
        ];
        self.pick(&loads)
    }

    /// Two to six processes with any hints and loads. Some worlds have two devices, and some mix levels.
    pub fn any_world(&mut self) -> World {
        let mut world = self.empty_world();
        let (devices, mixes_levels) = (self.pick(&[1, 1, 2]), self.rng.u8(..4) == 0);
        for index in 0..self.rng.usize(2..=6) {
            world.device = DeviceId(self.rng.u64(..devices));
            if mixes_levels {
                world.level = self.pick(&[Level::Block, Level::Gate, Level::Interrupt, Level::Interrupt]);
            }
            world.join(self.hints(), self.load());
            world.change(index, |told| told.focused = self.rng.u8(..3) == 0);
            world.run(self.span(0, 30));
        }
        world
    }

    /// Gives one of the processes another load, and perhaps another rank.
    pub fn stir(&mut self, world: &mut World) {
        let (index, new) = (self.rng.usize(..world.processes.len()), self.hints());
        world.set_load(index, self.load());
        if self.rng.bool() {
            world.change(index, |told| {
                told.hints = Hints { priority: new.priority, cpu_priority: new.cpu_priority, ..told.hints };
                told.focused ^= true;
            });
        }
    }
}
