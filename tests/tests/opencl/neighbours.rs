//! Short requests beside other work at levels 1 and 2. Each test looks for a stretch that the machine has not disturbed.

use sched_core::Observed;
use sched_core::clock::MILLISECOND;
use xsched_tests::opencl::Client;
use xsched_tests::{Domain, wait_until};

use crate::{URGENT, gated};

const ROUNDS: u64 = 20;

fn unit(domain: &Domain, client: &Client) -> Observed {
    domain.units().into_iter().find(|unit| unit.pid == client.pid()).expect("it is in the table")
}

/// How often and for how long it is held in the next rounds.
fn holds_in_rounds(domain: &Domain, client: &mut Client) -> (u64, u64) {
    let before = unit(domain, client);
    (0..ROUNDS).for_each(|_| _ = client.request("round"));
    let after = unit(domain, client);
    (after.holds - before.holds, after.held_time - before.held_time)
}

#[test]
fn nobody_is_held_beneath_an_idle_leader() {
    for level in [1, 2] {
        let domain = Domain::new();
        let urgent = Client::idle(&gated(&domain, URGENT).max_level(level));
        domain.wait_for(urgent.pid(), "idle", |unit| !unit.busy);
        let program = gated(&domain, 0).max_level(level);
        let mut lower = [Client::busy(&program), Client::pulsing(&program), Client::pulsing(&program)];
        holds_in_rounds(&domain, &mut lower[1]);
        assert_eq!(lower.map(|client| client.finish(&domain).holds), [0; 3], "level {level}");
        urgent.finish(&domain);
    }
}

#[test]
fn a_short_request_does_not_wait_for_the_turns_of_jobs() {
    for (level, policy, share) in [(1, "fair", "100"), (2, "share", "50")] {
        let domain = Domain::new();
        let program = gated(&domain, 0).max_level(level).env("XSCHED_POLICY", policy);
        let jobs = [(); 2].map(|()| Client::busy(&program));
        domain.wait_until_held(jobs[0].pid());
        let mut notebook = Client::start(&program.env("XSCHED_SHARE", share));
        notebook.request("rounds 1 10").request("round");
        wait_until("most requests run at once", || holds_in_rounds(&domain, &mut notebook).0 < ROUNDS / 4);
        assert_eq!(notebook.finish(&domain).level, level);
        jobs.into_iter().for_each(|job| _ = job.finish(&domain));
    }
}

/// Granted by the tick, this cap would make each hold last 80 ms.
#[test]
fn a_cap_holds_short_requests_briefly() {
    for level in [1, 2] {
        let domain = Domain::new();
        let mut capped = Client::start(&gated(&domain, 0).max_level(level).env("XSCHED_CAP", "20"));
        capped.request("rounds 2 1").request("round");
        wait_until("it has many short holds", || {
            let (holds, held_time) = holds_in_rounds(&domain, &mut capped);
            holds >= ROUNDS / 4 && held_time < holds * 25 * MILLISECOND
        });
        capped.finish(&domain);
    }
}
