use sched_core::clock::{MILLISECOND, SECOND};
use sched_core::model::{
    Census, Delay, Giving, Hindrance, Holder, Job, JobId, Latency, Obstacle, Outsiders, Phase, Policy,
    RecentSteps, Role, Size, Swap, Wish,
};
use sched_core::table::Observed;

use super::case::{Case, Member, Room};
use super::reasons::explain;
use crate::outsiders::{Found, Outsider};
use crate::stats::Row;
use crate::stats::latency::fixture::aim;
use crate::stats::swap::fixture::{add_move, stock, wish};
use crate::timeline::fixture::{GPU, OTHER_GPU, row};

const FREE: &str = "Nothing in xsched holds it.";

fn at_work(pid: u32, priority: i32, command: &str) -> Row {
    let mut row = row(pid, GPU, priority, command);
    (row.unit.is_active, row.unit.busy, row.unit.ran) = (true, true, 10 * SECOND);
    row
}

fn member(pid: u32) -> Member {
    let mut row = at_work(pid, 0, "train.py");
    (row.job.id, row.unit.job) = (JobId(1), JobId(1));
    Member { row, duty: Some(1.0), ..Member::default() }
}

impl Case {
    fn unit(&mut self) -> &mut Observed {
        &mut self.members[0].row.unit
    }

    fn under(&mut self, policy: &str) -> &mut Self {
        self.policy = Policy::named(policy).unwrap();
        self
    }

    /// Gives it a device of 100 GiB, with `free` of them, and what each job holds and reserves. Its own is the first
    /// and the youngest.
    fn room(&mut self, free: u64, jobs: &[(u64, u64)]) -> &mut Room {
        let holder = |(id, &(held, reserve)): (u64, &(u64, u64))| Holder {
            job: Job { id: JobId(id), name: format!("job{id}"), user: 0 },
            held: held << 30,
            reserve: reserve << 30,
            reserved_at: 9 - id,
        };
        let census = Census {
            total: 100 << 30,
            free: Some(free << 30),
            holders: (1..).zip(jobs).map(holder).collect(),
        };
        self.rooms = vec![Room { device: "GPU".into(), job: JobId(1), census, ..Room::default() }];
        let room = &mut self.rooms[0];
        (room.memory.held, room.memory.peak) = (jobs[0].0 << 30, jobs[0].0 << 30);
        room
    }

    /// Adds a job for which it has waited so many seconds.
    fn rival(&mut self, priority: i32, seconds: u64) -> &mut Observed {
        let row = at_work(20 + self.others.len() as u32, priority, "serve.py");
        self.members[0].waits.push((Obstacle::Job(row.job.clone()), seconds * SECOND));
        self.others.push(row);
        &mut self.others.last_mut().unwrap().unit
    }
}

/// How a lone, busy job is changed, and for each line after the heading the parts that it has, with `*` between them.
type Scene = (fn(&mut Case), &'static [&'static str]);

#[track_caller]
fn check(scenes: &[Scene]) {
    for (change, wanted) in scenes {
        let (title, handle) = ("Job train.py".into(), "train.py".into());
        let mut case = Case { title, handle, members: vec![member(1)], ..Case::default() };
        change(&mut case);
        let lines = explain(&case);
        let matches = |(line, parts): (&String, &&str)| parts.split('*').all(|part| line.contains(part));
        let is_right = lines.len() == wanted.len() + 1 && lines[1..].iter().zip(*wanted).all(matches);
        assert!(is_right && lines[0].starts_with("Job train.py"), "wanted {wanted:#?}, got {lines:#?}");
    }
}

#[test]
fn it_names_the_setting_that_holds_a_job_and_who_can_undo_it() {
    check(&[
        (|it| it.unit().paused = true, &["It is paused*`xsched resume train.py`"]),
        (
            |it| (it.unit().paused, it.members[0].fixed.paused) = (true, Some(true)),
            &["It is paused*only root*`sudo xsched resume train.py`"],
        ),
        (|it| (it.unit().paused, it.unit().grace) = (true, 9 * SECOND), &[FREE, "told to end*9s more"]),
        (|it| (it.unit().paused, it.unit().group) = (true, 1), &["suspended*Only its program"]),
        (|it| it.unit().priority = -256, &["-256, which never runs*`xsched set train.py -p 0`"]),
        (|it| it.unit().cap = 20, &[FREE]),
        (
            |it| (it.unit().cap, it.members[0].waits) = (20, vec![(Obstacle::Cap, 8 * SECOND)]),
            &["cap of 20%*for 8s, 80% of*`xsched set train.py --cap 100`"],
        ),
        (
            |it| (it.under("SPUP").unit().share, it.members[0].waits) = (30, vec![(Obstacle::Cap, SECOND)]),
            &["share of 30, which under SPUP is also a cap*--share 100"],
        ),
        (
            |it| it.under("share").unit().priority = 5,
            &[FREE, "priority has no effect under the policy share"],
        ),
        (
            |it| (it.unit().deadline, it.unit().focused) = (SECOND, true),
            &[FREE, "deadline and focus have no effect under the policy priority"],
        ),
    ]);
}

#[test]
fn it_tells_when_the_program_itself_has_no_work() {
    check(&[
        (|_| {}, &[FREE]),
        (|it| it.members.clear(), &["has not used a device"]),
        (
            |it| (it.members, it.stopped_launcher) = (vec![], Some(7)),
            &["`kill -CONT 7`", "has not used a device"],
        ),
        (
            |it| (it.members[0].is_stopped, it.unit().lapsed) = (true, true),
            &["Process 1 is stopped*`kill -CONT 1`"],
        ),
        (|it| it.unit().lapsed = true, &[FREE, "no sign of life"]),
        (|it| (it.unit().is_active, it.unit().busy) = (false, false), &[FREE, "no work in the last second"]),
        (|it| (it.members[0].is_parked, it.members[0].duty) = (true, Some(0.0)), &[FREE, "user event"]),
        (|it| it.unit().waits = true, &[FREE, "another device"]),
        (|it| it.members[0].duty = Some(0.2), &[FREE, "less than half of the time*CPU"]),
    ]);
}

#[test]
fn it_names_the_rivals_that_matter_and_what_they_cost() {
    check(&[
        (
            |it| _ = it.rival(10, 4),
            &["gives way to ann's job serve.py*priority 10 against 0*4s, 40% of*`xsched set train.py -p 10`"],
        ),
        (|it| _ = it.rival(-1, 0), &[FREE]),
        (|it| it.rival(-1, 0).level = 2, &["serve.py is at level 2*`xsched doctor`"]),
        (|it| it.rival(10, 4).paused = true, &[FREE]),
        (|it| it.rival(10, 0).device = OTHER_GPU, &[FREE]),
        (|it| it.under("HHPF").rival(10, 1).device = OTHER_GPU, &["gives way"]),
        (|it| _ = it.rival(0, 0), &["side by side with ann's job serve.py*`xsched set train.py -p 1`"]),
        (|it| it.rival(0, 1).job = JobId(1), &["other processes of its job*`xsched why j000000000001`"]),
        (
            |it| {
                (it.unit().role, it.unit().share, it.under("share").rival(9, 7).user) =
                    (Role::TakesTurns, 25, 5)
            },
            &["takes turns*share of 25 against 100*among users first*7s, 70%*train.py --share 100"],
        ),
        (|it| _ = it.under("share").rival(0, 5), &["`xsched set j000000000014 --share 50`"]),
        (
            |it| (it.unit().role, _) = (Role::TakesTurns, it.under("fair").rival(4, 6)),
            &["takes turns*priority 0 against 4*-p 5"],
        ),
        (
            |it| {
                it.members.push(member(2));
                it.members[1].waits = vec![(Obstacle::Job(it.members[0].row.job.clone()), 9 * SECOND)];
            },
            &["waited 9s for each other, 45% of"],
        ),
        (|it| it.under("AWF").rival(0, 1).focused = true, &["has the focus*`xsched focus train.py`"]),
        (
            |it| it.under("deadline").rival(0, 1).deadline = 20 * MILLISECOND,
            &["deadline of 20ms*--deadline 20000us"],
        ),
        (|it| _ = it.under("CHPF").rival(0, 1), &["competes with*CHPF*nice value"]),
        (
            |it| (0..1000).for_each(|index| _ = it.rival(1, u64::from(index >= 998))),
            &["cost it 1s", "cost it 1s", "gives way", "997 more jobs"],
        ),
    ]);
}

#[test]
fn it_names_the_outsiders_on_its_own_device() {
    fn outsider(device: u64, pid: Option<u32>) -> Outsider {
        let (user, command) = (pid.map(|_| "bob".into()), pid.map(|_| "python mine.py".into()));
        Outsider { device, found: Found { pid, ..Found::default() }, user, command, is_preloaded: None }
    }
    check(&[
        (|it| it.outsiders = vec![outsider(OTHER_GPU, Some(9))], &[FREE]),
        (
            |it| it.outsiders = vec![Outsider { is_preloaded: Some(true), ..outsider(GPU, Some(9)) }],
            &["process 9*in another domain*the same XSCHED_DOMAIN"],
        ),
        (
            |it| it.outsiders = vec![outsider(GPU, Some(9)), outsider(GPU, None)],
            &[
                "may take its time: process 9 (bob, python mine.py) and 1 more process that cannot be named*`xsched run`",
            ],
        ),
        (|it| it.unit().outsiders = Outsiders::Heavy, &["take much of its device's time. No priority"]),
    ]);
}

#[test]
fn a_job_of_many_processes_gets_as_few_sentences_and_the_steps_of_its_slowest() {
    fn steps(p99: u64) -> Option<RecentSteps> {
        let (p50, p99) = (2 * MILLISECOND, p99 * MILLISECOND);
        Some(RecentSteps { count: 50, p50, p99, total: SECOND, waited: SECOND / 4, waited_for: None })
    }
    check(&[
        (
            |it| it.members[0].row.steps.recent = steps(3),
            &[FREE, "Its last 50 steps took 2ms at the median and 3ms at p99, of which 25% was waiting."],
        ),
        (
            |it| {
                it.members[0].row.steps.recent = steps(3).map(|it| RecentSteps { waited: 28 * SECOND, ..it })
            },
            &[FREE, "3ms at p99. The present one has waited for at least 27s."],
        ),
        (
            |it| {
                it.members = (1..=1000).map(member).collect();
                it.members[1..].iter_mut().for_each(|member| member.row.unit.paused = true);
                it.members[0].row.unit.priority = -256;
                (it.members[4].row.steps.recent, it.members[5].row.steps.recent) = (steps(9), steps(3));
            },
            &["Each of its processes 2, 3, 4 and 996 more is paused", "Its process 1 has", "process, 5,*9ms"],
        ),
    ]);
}

#[test]
fn it_says_when_a_job_is_near_its_limit_and_who_can_raise_that() {
    fn limited(case: &mut Case, held: u64, limit: u64, ceiling: Option<u64>) -> &mut Room {
        let (room, size) = (case.room(100 - held, &[(held, 0)]), |gib: u64| Size::Bytes(gib << 30));
        (room.memory.allowance.memory, room.memory.allowance.max_memory) =
            (Some(size(limit)), ceiling.map(size));
        room
    }
    check(&[
        (|it| _ = limited(it, 8, 10, None), &[FREE]),
        (
            |it| _ = limited(it, 9, 10, None),
            &["holds 9 GiB against*of 10 GiB on GPU*`xsched set train.py --memory 20G`*job1 ("],
        ),
        (|it| limited(it, 1, 10, None).memory.peak = 10 << 30, &["holds 1 GiB, and has held 10 GiB,"]),
        (|it| _ = limited(it, 70, 60, None), &["holds 70 GiB*--memory none`"]),
        (|it| _ = limited(it, 9, 10, Some(12)), &["`xsched set train.py --memory 12G`"]),
        (|it| _ = limited(it, 9, 50, Some(10)), &["max_memory*`sudo xsched set train.py --memory 20G`"]),
        (
            |it| it.members[0].fixed.memory = limited(it, 9, 10, None).memory.allowance.memory,
            &["Root has set*`sudo xsched set"],
        ),
    ]);
}

#[test]
fn it_names_who_has_the_memory_that_a_job_lacks() {
    check(&[
        (|it| _ = it.room(50, &[(10, 40), (40, 0)]), &[FREE]),
        (|it| _ = it.room(50, &[(10, 0), (40, 80)]), &[FREE]),
        (|it| _ = it.room(50, &[(10, 20), (40, 80)]), &[FREE]),
        (
            |it| _ = it.room(5, &[(10, 40), (80, 0)]),
            &["lacks 25 GiB*job2*holds 80 GiB*driver hold 5 GiB*train.py --reserve 15G`"],
        ),
        (
            |it| _ = it.room(50, &[(10, 40), (40, 80)]),
            &["lacks 20 GiB*`xsched set j000000000002 --reserve 40G`"],
        ),
        (
            |it| _ = it.room(50, &[(50, 0), (0, 60)]),
            &["reserves leave the job no more*reserves 60 GiB*`xsched set j000000000002 --reserve none`"],
        ),
        (|it| _ = it.room(1, &[(9, 0), (90, 0)]), &["only 1 GiB more*is full*job2"]),
        (|it| _ = it.room(0, &[(0, 40), (100, 0)]), &["lacks 40 GiB*--reserve none`"]),
        (
            |it| (it.members, _) = (vec![], it.room(0, &[(0, 40), (100, 0)])),
            &["lacks 40 GiB", "has not used a device"],
        ),
        (
            |it| (it.members, _) = (vec![], it.room(90, &[(0, 40), (10, 0)])),
            &["keeps a reserve of 40 GiB*--reserve none`", "has not used a device"],
        ),
    ]);
}

#[test]
fn a_dormant_unit_has_no_rival_and_is_not_called_idle() {
    fn dormant(pid: u32) -> Member {
        let mut new = Member { row: row(pid, OTHER_GPU, 0, "train.py"), ..Member::default() };
        new.row.unit.is_dormant = true;
        new
    }
    check(&[
        (
            |it| (it.rival(10, 0).device, it.members) = (OTHER_GPU, vec![dormant(1)]),
            &[FREE, "It has*no work yet"],
        ),
        (|it| it.members.push(dormant(1)), &[FREE]),
        (|it| it.members.push(dormant(2)), &[FREE, "Its process 2 has*no work yet"]),
    ]);
}

#[test]
fn no_advice_is_given_that_the_user_may_not_follow() {
    fn capped(case: &mut Case, ceiling: u8) {
        (case.unit().cap, case.terms.max_cap) = (50, Some(ceiling));
        case.members[0].waits.push((Obstacle::Cap, SECOND));
    }
    check(&[
        (|case| capped(case, 50), &["a cap of 50*a max_cap of 50, so only root"]),
        (|case| capped(case, 80), &["a cap of 50*`xsched set train.py --cap 80`"]),
        (
            |case| (case.rival(10, 1).level, case.terms.max_priority) = (3, Some(5)),
            &["gives way*a max_priority of 5"],
        ),
        (
            |case| {
                case.under("share").unit().share = 100;
                let rival = case.rival(0, 1);
                (rival.user, rival.level) = (7, 3);
            },
            &["or root would have to lower the share of that job"],
        ),
    ]);
}

const STOCK: &str = "may be swapped: 16 GiB of its memory can move. 1 GiB stays on the device";

impl Case {
    /// Puts all its 16 GiB on the host, at the second 100, beside a server with this priority that has 20 GiB.
    fn swapped(&mut self, priority: i32, delay: Option<Delay>) -> [&mut Swap; 2] {
        let (own, mut server) = (&mut self.members[0].row, at_work(20, priority, "serve.py"));
        (own.unit.is_active, own.unit.busy, own.read_at, server.read_at) =
            (false, false, 100 * SECOND, 100 * SECOND);
        let own = stock(own, [1, 0, 16]);
        own.wish = delay.and(wish(delay)).map(|it| Wish { since: 98 * SECOND, lack: 4 << 30, ..it });
        self.others.push(server);
        [own, stock(&mut self.others[0], [1, 19, 0])]
    }
}

#[test]
fn it_says_why_a_job_is_out_and_what_it_waits_for() {
    const OUT: &str = "It is swapped out: 16 GiB*held by ann's job serve.py (20 GiB, at priority";
    check(&[
        (
            |it| _ = it.swapped(10, None),
            &["swapped out: 16 GiB*serve.py (20 GiB, at priority 10)*no work now", STOCK],
        ),
        (
            |it| it.swapped(0, None)[0].terms.is_sent_out = true,
            &["sent out by `xsched swap`: 16 GiB*`xsched resume train.py`", STOCK],
        ),
        (
            |it| (it.swapped(0, None)[0].terms.is_sent_out, it.members[0].fixed.swapped) = (true, Some(true)),
            &["sent out*`sudo xsched resume train.py`", STOCK],
        ),
        (
            |it| it.swapped(0, Some(Delay::Turn))[1].turn_until = 103 * SECOND,
            &[
                OUT,
                "waiting for 2s for room to come back, and lacks 4 GiB*job serve.py, has its turn*ends in 3s",
                STOCK,
            ],
        ),
        (
            |it| it.swapped(10, Some(Delay::Higher))[1].active_at = 88 * SECOND,
            &[OUT, "from ann's job serve.py, with priority 10 against 0*idle for 30s: in 18s", STOCK],
        ),
        (
            |it| it.swapped(0, Some(Delay::Queue))[1].wish = wish(None),
            &[OUT, "Room is being made for ann's job serve.py first", STOCK],
        ),
        (
            |it| {
                it.swapped(0, Some(Delay::Room))[1].host_room = 0;
                it.room(0, &[(1, 0), (20, 0)]).id = GPU;
            },
            &[
                OUT,
                "must free some*outsiders and the driver hold 79 GiB*serve.py cannot move, as the host",
                STOCK,
            ],
        ),
    ]);
}

#[test]
fn it_says_how_a_move_goes_and_what_hinders_one() {
    check(&[
        (
            |it| {
                let [own, server] = it.swapped(10, None);
                own.stock.movable = 12 << 30;
                add_move(own, true, [4 << 30, 16 << 30], [99_800, 0]);
                server.wish = wish(None).map(|it| Wish { demand: Some(Default::default()), ..it });
                it.unit().memory.held = 13 << 30;
            },
            &[
                "being swapped out, to make room for ann's job serve.py: 25% of 16 GiB has moved in 200ms",
                STOCK,
            ],
        ),
        (|it| it.swapped(10, None)[0].phase = Phase::Draining, &["about to be swapped out.", STOCK]),
        (
            |it| stock(&mut it.members[0].row, [1, 16, 0]).hindrance = Some((Hindrance::Work, SECOND)),
            &[FREE, "cannot be swapped out now, as its work on the device does not end", STOCK],
        ),
        (
            |it| stock(&mut it.members[0].row, [1, 16, 0]).hindrance = Some((Hindrance::Driver, 0)),
            &[FREE, "could not be swapped out the last time: a call of the driver", STOCK],
        ),
        (
            |it| stock(&mut it.members[0].row, [1, 16, 0]).waited = SECOND,
            &[FREE, "waited for room for 1s in all"],
        ),
        (|it| it.unit().swap.wish = wish(Some(Delay::Queue)), &["for room for an allocation"]),
    ]);
}

#[test]
fn what_is_out_counts_against_the_limit() {
    check(&[(
        |it| {
            it.swapped(0, None);
            let memory = &mut it.room(50, &[(1, 0)]).memory;
            (memory.away, memory.allowance.memory) = (16 << 30, Some(Size::Bytes(18 << 30)));
        },
        &[
            "swapped out",
            "holds 1 GiB and has 16 GiB swapped out, which both count against a memory limit of 18 GiB",
            STOCK,
        ],
    )]);
}

#[test]
fn a_device_is_not_full_for_a_job_that_can_have_others_swapped_out() {
    fn beside(case: &mut Case, priority: i32) {
        let mut idle = row(20, GPU, priority, "notebook");
        stock(&mut idle, [1, 89, 0]);
        case.dormant.push(idle);
        case.room(0, &[(10, 0), (90, 0)]).id = GPU;
    }
    check(&[
        (|it| beside(it, -1), &[FREE]),
        (|it| beside(it, 1), &["can get no more memory on GPU, which is full"]),
    ]);
}

const TIME: Latency = Latency::Within(30_000);
const RATIO: Latency = Latency::Times(150);

#[test]
fn it_says_what_becomes_of_a_servers_slack() {
    const STEPS: &str = "29ms at p99";
    fn server(case: &mut Case, latency: Latency, giving: Giving) -> &mut Row {
        aim(&mut case.members[0].row, latency, giving)
    }
    check(&[
        (
            |it| (server(it, TIME, Giving::Lends).gain, it.members[0].duty) = (Some(0.8), Some(0.2)),
            &[
                "It has a latency target of 30ms, and lends its slack*about 80% of the time*`xsched set train.py --latency off`",
                "29ms at p99*include what it lends",
            ],
        ),
        (
            |it| {
                let unit = &mut server(it, Latency::Within(9_000_000), Giving::Lends).unit;
                (unit.is_active, unit.busy) = (false, false);
            },
            &["target of 9s, and lends", STEPS],
        ),
        (
            |it| _ = server(it, RATIO, Giving::Overlaps),
            &["target of 1.5x (30ms, against 20ms alone), and lets lower ranks run beside", STEPS],
        ),
        (
            |it| _ = server(it, Latency::Within(3500), Giving::Unreachable),
            &[
                FREE,
                "3.5ms, which it cannot keep even alone, so it has plain priority*--latency 44ms`",
                STEPS,
            ],
        ),
        (
            |it| server(it, RATIO, Giving::Tight).unit.gains.alone = 0,
            &[FREE, "of 1.5x, but letting others in*plain priority*--latency 2.3x`", STEPS],
        ),
        (
            |it| it.members[0].fixed.latency = server(it, TIME, Giving::Tight).target(),
            &[FREE, "more than its slack*Root has set its latency target", STEPS],
        ),
        (|it| _ = server(it, TIME, Giving::Rests), &[FREE, "rests between its steps*idle time", STEPS]),
        (|it| _ = server(it, TIME, Giving::Unasked), &[FREE, "no lower rank has work", STEPS]),
        (
            |it| _ = server(it.under("share"), TIME, Giving::Unasked),
            &[FREE, "no effect under the policy share*`xsched policy --list`", STEPS],
        ),
        (
            |it| {
                it.members.push(member(2));
                aim(&mut it.members[1].row, Latency::Within(60_000_000), Giving::Unreachable);
            },
            &[FREE, "Its process 2 has*--latency 60s`", STEPS],
        ),
    ]);
}

#[test]
fn it_says_whose_slack_a_job_gets_or_why_it_gets_none() {
    const BELOW: &str = "gives way to";
    fn server(case: &mut Case, priority: i32, giving: Giving) -> &mut Row {
        case.rival(priority, 0);
        aim(case.others.last_mut().unwrap(), TIME, giving)
    }
    check(&[
        (
            |it| it.rival(10, 0).duty = 99,
            &["gives way to*hardly rests*`xsched set j000000000014 --latency 1.5x`"],
        ),
        (
            |it| server(it, 10, Giving::Lends).gain = Some(0.3),
            &[
                BELOW,
                "It gets the slack of ann's job serve.py, which has a latency target of 30ms*about 30% of",
            ],
        ),
        (|it| _ = server(it, 10, Giving::Overlaps), &[BELOW, "gets the slack of*runs beside"]),
        (
            |it| _ = server(it, 10, Giving::Unreachable),
            &[
                BELOW,
                "no slack from ann's job serve.py*even alone*plain priority*`xsched set j000000000014 --latency 45ms`",
            ],
        ),
        (
            |it| _ = server(it, 10, Giving::Tight),
            &[BELOW, "no slack*cost more than the slack*--latency 45ms"],
        ),
        (|it| _ = server(it, 10, Giving::Rests), &[BELOW, "no slack*leaves its idle time"]),
        (|it| _ = server(it, 10, Giving::Unasked), &[BELOW, "no slack*no lower rank with work"]),
        (|it| _ = server(it, 0, Giving::Unasked), &["side by side", "no slack*the two are equals"]),
        (|it| _ = server(it, -1, Giving::Lends), &[FREE]),
        (|it| server(it, 10, Giving::Lends).unit.device = OTHER_GPU, &[FREE]),
        (|it| server(it, 10, Giving::Lends).unit.paused = true, &[FREE]),
        (|it| it.unit().paused = server(it, 10, Giving::Lends).lends(), &["It is paused"]),
        (
            |it| [Giving::Lends, Giving::Tight].into_iter().for_each(|giving| _ = server(it, 10, giving)),
            &[BELOW, BELOW, "gets no slack", "gets the slack", "the tightest counts"],
        ),
    ]);
}
