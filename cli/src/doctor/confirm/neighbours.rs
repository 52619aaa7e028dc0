//! The neighbour rule: programs that did not ask to give way do no worse than with no scheduler.
//!
//! A job and a notebook play two scenes of the benchmark's: beneath an idle server, and outside a domain whose leader never
//! rests. Each scene alternates with the same work in probes without the library. The bounds are those of docs/policies.md.

use sched_core::clock::{self, MILLISECOND, Nanos};
use serde::Serialize;

use super::finding::Verdict::{self, Fails, Unknown, Works};
use super::finding::{OrStop, Stop, require};
use super::stage::{OwnDomain, Stage};
use crate::doctor::child::Probe;
use crate::doctor::measure::{self, URGENT_PRIORITY};
use crate::doctor::protocol::{Request, Span};

const ROUNDS: usize = 5;
const WINDOW: Nanos = 250 * MILLISECOND;
/// From the request to the common start.
const NOTICE: Nanos = 5 * MILLISECOND;
const JOB: Load = Load { kernels: 20, length: MILLISECOND, pause: 0 };
const NOTEBOOK: Load = Load { kernels: 1, length: MILLISECOND / 10, pause: 10 * MILLISECOND };

/// The part of its rate that a job must keep.
const KEPT_INSIDE: f64 = 0.9;
const KEPT_OUTSIDE: f64 = 0.8;
/// A short request may take so many times as long, or the floor if that is more.
const SLOWER: f64 = 1.5;
const FLOOR: f64 = (10 * MILLISECOND) as f64;

#[derive(Clone, Copy)]
struct Load {
    kernels: u32,
    length: Nanos,
    pause: Nanos,
}

#[derive(Default, Serialize)]
pub struct Figures {
    pub beneath_idle_server: Option<Scene>,
    pub outside_domain: Option<Scene>,
}

#[derive(Serialize)]
pub struct Scene {
    /// The job's rate over that with no scheduler. It must be at least the bound.
    pub job_rate: Ratio,
    /// A round's longest request over what it is allowed. It must be at most the bound.
    pub request_time: Ratio,
}

#[derive(Debug, Serialize)]
pub struct Ratio {
    pub verdict: Verdict,
    pub bound: f64,
    pub median: f64,
    /// The least and the most that any two rounds give, one with xsched and one without.
    pub range: [f64; 2],
}

/// What the job and the notebook got in one round.
struct Round {
    steps: f64,
    longest: f64,
}

pub fn check(stage: &mut Stage, figures: &mut Figures) -> Result<(), Stop> {
    stage.require_room(5, 0)?;
    let domain = OwnDomain::new()?;
    let member = |priority| stage.setup.member(domain.folder.path(), priority, &[]);
    let plain = || Probe::unscheduled(stage.setup.timeout);
    let [server, job, notebook, plain_job, plain_notebook] =
        stage.open([member(URGENT_PRIORITY), member(0), member(0), plain(), plain()])?;
    let speed = stage.ask(&Request::Calibrate)?;
    let mut cast =
        Cast { probes: [server, job, notebook, stage.take_witness()?, plain_job, plain_notebook], speed };
    let played = cast.play_scenes(&domain, figures);
    // They take a while to end, so they do it side by side.
    cast.probes.iter().for_each(|probe| _ = probe.dismiss());
    played.map_err(|stop| stop.quoting(cast.probes.iter().flat_map(Probe::messages).collect()))?;

    let scenes = [&figures.beneath_idle_server, &figures.outside_domain].into_iter().flatten();
    let verdicts: Vec<_> = scenes.flat_map(|it| [it.job_rate.verdict, it.request_time.verdict]).collect();
    require(!verdicts.contains(&Fails), Fails, "a program did worse than the rule allows, in every round")?;
    require(
        !verdicts.contains(&Unknown),
        Unknown,
        "the rounds fall on both sides of a bound. Try again while the machine is idle",
    )
}

/// Places in [`Cast::probes`].
const SERVER: usize = 0;
const MEMBERS: [usize; 2] = [1, 2];
const PLAIN_SERVER: usize = 3;
const PLAIN: [usize; 2] = [4, 5];

/// Who plays the job and the notebook, and who runs another job beside them.
type Arm = ([usize; 2], Option<usize>);

struct Cast {
    probes: [Probe; 6],
    /// In rounds of the kernel a nanosecond.
    speed: f64,
}

impl Cast {
    /// The server has not worked before the first scene, and so is idle in it.
    fn play_scenes(&mut self, domain: &OwnDomain, figures: &mut Figures) -> Result<(), Stop> {
        let are_scheduled =
            |cast: &Self| cast.probes[..PLAIN_SERVER].iter().try_for_each(|it| domain.unit(it).map(drop));
        are_scheduled(self)?;
        figures.beneath_idle_server = Some(self.scene((PLAIN, None), (MEMBERS, None), KEPT_INSIDE)?);
        figures.outside_domain =
            Some(self.scene((PLAIN, Some(PLAIN_SERVER)), (PLAIN, Some(SERVER)), KEPT_OUTSIDE)?);
        are_scheduled(self)
    }

    fn scene(&mut self, without: Arm, with: Arm, kept: f64) -> Result<Scene, Stop> {
        let mut pair = || anyhow::Ok([self.round(without)?, self.round(with)?]);
        let pairs = (0..=ROUNDS).map(|_| pair()).collect::<anyhow::Result<Vec<_>>>();
        // In the first, the library learns the kinds of work, and those who played before cease to be in use.
        let pairs = pairs.or_stop(Unknown, "a probe failed in a scene")?.split_off(1);
        let of =
            |arm: usize, figure: fn(&Round) -> f64| pairs.iter().map(|pair| figure(&pair[arm])).collect();
        let allowed = |round: &Round| (SLOWER * round.longest).max(FLOOR);
        Ok(Scene {
            job_rate: Ratio::of(of(1, |it| it.steps), of(0, |it| it.steps), kept, f64::ge),
            request_time: Ratio::of(of(1, |it| it.longest), of(0, allowed), 1.0, f64::le),
        })
    }

    fn round(&mut self, ([job, notebook], rival): Arm) -> anyhow::Result<Round> {
        let start = clock::now() + NOTICE;
        let window = Span { start, end: start + WINDOW };
        let players = [(job, JOB), (notebook, NOTEBOOK)].into_iter().chain(rival.map(|rival| (rival, JOB)));
        for (player, Load { kernels, length, pause }) in players.clone() {
            let rounds = measure::rounds(self.speed, length);
            self.probes[player].send(&Request::Play { kernels, rounds, pause, window });
        }
        let spans = players
            .map(|(player, _)| self.probes[player].answer())
            .collect::<anyhow::Result<Vec<Vec<Span>>>>()?;
        let longest = spans[1].iter().map(|request| request.end - request.start).max().unwrap_or(0);
        Ok(Round { steps: steps_until(window.end, &spans[0]), longest: longest as f64 })
    }
}

/// One that `end` cuts off counts in part.
fn steps_until(end: Nanos, steps: &[Span]) -> f64 {
    steps
        .iter()
        .map(|step| (end.saturating_sub(step.start) as f64 / (step.end - step.start).max(1) as f64).min(1.0))
        .sum()
}

impl Ratio {
    /// Compares each round of `with` to each of `without`, so noise widens the range until the verdict is unknown. It fails
    /// only if all pairs miss the bound. It works if all meet it but for each side's best and worst round, so that one
    /// hiccup decides nothing.
    fn of(mut with: Vec<f64>, mut without: Vec<f64>, bound: f64, meets: fn(&f64, &f64) -> bool) -> Self {
        [&mut with, &mut without].into_iter().for_each(|rounds| rounds.sort_by(f64::total_cmp));
        let last = with.len() - 1;
        let range = |from: usize| [with[from] / without[last - from], with[last - from] / without[from]];
        let verdict = match () {
            _ if range(1).iter().all(|ratio| ratio.is_finite() && meets(ratio, &bound)) => Works,
            _ if range(0).iter().all(|ratio| ratio.is_finite() && !meets(ratio, &bound)) => Fails,
            _ => Unknown,
        };
        let short = |ratio: f64| (ratio * 1000.0).round() / 1000.0;
        Self { verdict, bound, median: short(range(last / 2)[0]), range: range(0).map(short) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn noise_makes_a_verdict_unknown_and_not_its_opposite() {
        let steady = [10.0, 10.1, 9.9, 10.0, 10.0];
        for (case, with, without, verdict) in [
            ("the same", steady, steady, Works),
            ("a hiccup on each side", [10.0, 3.0, 9.8, 9.9, 10.0], [10.0, 10.0, 4.0, 10.1, 9.9], Works),
            ("halved", [5.0, 5.1, 4.9, 5.0, 5.2], steady, Fails),
            ("halved but for one round", [5.0, 5.1, 9.9, 5.0, 5.2], steady, Unknown),
            ("at the bound", [8.9, 9.1, 9.0, 8.8, 9.2], steady, Unknown),
            (
                "another user comes and goes",
                [5.0, 10.0, 5.0, 5.0, 10.0],
                [10.0, 5.0, 10.0, 10.0, 5.0],
                Unknown,
            ),
            ("nothing ran without xsched", steady, [0.0; 5], Unknown),
        ] {
            assert_eq!(
                Ratio::of(with.into(), without.into(), KEPT_INSIDE, f64::ge).verdict,
                verdict,
                "{case}"
            );
        }
        for (with, verdict) in
            [([3.0, 2.0, 40.0, 2.0, 3.0], Works), ([50.0; 5], Fails), ([3.0, 30.0, 40.0, 2.0, 3.0], Unknown)]
        {
            assert_eq!(Ratio::of(with.into(), vec![10.0; 5], 1.0, f64::le).verdict, verdict, "{with:?}");
        }
    }

    #[test]
    fn a_stall_at_the_end_shows_in_the_steps() {
        let steps = [(0, 10), (10, 20), (20, 420)].map(|(start, end)| Span { start, end });
        assert_eq!(steps_until(120, &steps), 2.25);
    }
}
