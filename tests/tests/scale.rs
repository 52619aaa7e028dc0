//! Many programs, many queues, and what happens past the limits.

use std::fs;
use std::time::{Duration, Instant};

use sched_core::table::{self, SLOTS, Table};
use xsched_tests::opencl::{C, start_echo};
use xsched_tests::{Domain, TIMEOUT, wait_until};

#[test]
fn two_hundred_programs_that_start_together_are_all_scheduled() {
    let domain = Domain::new();
    let echo = C::Echo.linked(&domain).timeout(5 * TIMEOUT);
    let mut programs: Vec<_> = (0..200).map(|index| echo.clone().priority(index % 5).spawn()).collect();
    programs.iter_mut().for_each(|program| program.expect("ok"));
    assert_eq!(domain.units().len(), programs.len());

    programs.iter_mut().for_each(|program| program.send("again"));
    programs.iter_mut().for_each(|program| program.expect("ok"));
    for program in programs {
        assert_eq!(domain.assert_scheduled(program.finish().assert_clean().pid).commands, 4);
    }
}

#[test]
fn past_the_limit_of_a_domain_a_program_runs_unscheduled() {
    const { assert!(SLOTS >= 1024) };
    let domain = Domain::new();
    let echo = C::Echo.linked(&domain);
    // This process takes all slots but one. It must not look at the table: closing it drops the locks.
    let table = Table::attach(&table::Domain::new(Some(&domain.path()))).unwrap();
    let mut taken = Vec::new();
    while taken.len() < SLOTS - 1 {
        taken.push(table.claim(&taken).expect("a free slot"));
    }

    let last = start_echo(&echo);
    let one_too_many = echo.run();
    one_too_many.assert_one_warning(&[&SLOTS.to_string()]);
    assert_eq!((&*one_too_many.stdout, domain.report(one_too_many.pid).level), ("ok\n", 0));

    // A slot comes free even if its owner had no chance to give it up.
    assert_eq!(last.kill().stderr, "");
    domain.assert_scheduled(echo.run().assert_clean().pid);
}

#[test]
fn past_the_limit_on_queues_a_program_runs_with_one_warning() {
    let domain = Domain::new();
    let outcome = C::Answers.linked(&domain).arg("too-many-queues").run();
    let report = domain.report(outcome.assert_one_warning(&["4096", "queues"]).pid);
    assert_eq!(report.commands, 2 * 4096);
}

/// How often the library's threads in `pid` have gone to sleep.
fn sleeps(pid: u32) -> u64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    let statuses = threads.map(|thread| fs::read_to_string(thread.unwrap().path().join("status")).unwrap());
    let count = |status: String| -> u64 {
        let line = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
        line.unwrap().trim().parse().unwrap()
    };
    statuses.filter(|status| status.starts_with("Name:\txsched")).map(count).sum()
}

#[test]
fn idle_programs_are_not_woken_by_the_requests_of_others() {
    let domain = Domain::new();
    let echo = C::Echo.linked(&domain);
    let mut worker = start_echo(&echo);
    let idlers = [-1, 0, 1].map(|priority| start_echo(&echo.clone().priority(priority)));
    let all_idle = || domain.wait_for_units("all are idle", |units| units.iter().all(|unit| !unit.busy));
    all_idle();
    // For a second after its own work, an agent wakes every 67 ms.
    wait_until("the idlers' threads are at rest", || {
        let look = || idlers.each_ref().map(|idler| sleeps(idler.pid()));
        let before = look();
        std::thread::sleep(Duration::from_millis(250));
        look() == before
    });

    let (start, before) = (Instant::now(), idlers.each_ref().map(|idler| sleeps(idler.pid())));
    for _ in 0..200 {
        assert_eq!(worker.ask("again"), "ok");
        all_idle();
    }
    for (idler, before) in idlers.iter().zip(before) {
        let woken = sleeps(idler.pid()) - before;
        // They do wake by the clock, to see that their table is still there.
        let allowed = 10 + 2 * start.elapsed().as_secs();
        assert!(before > 0 && woken <= allowed, "woken {woken} times in {:?}", start.elapsed());
    }
}
