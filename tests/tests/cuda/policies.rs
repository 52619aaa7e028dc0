//! Each policy has its effect between processes, under each of its names and at each level.
//!
//! Wherever it can, a test gives hints under which `priority` would have the opposite effect.

use sched_core::model::Slice;
use sched_core::table::{Admin, Domain};
use xsched_tests::{Program, on_gpu};

use crate::client::{STEADY, leave_all};
use crate::rig::{Rig, URGENT, side_by_side};
use crate::usage::{is_split, start_all, wait_capped, wait_split, wait_usage};

/// Each level spells the names in another way.
fn under(names: &[&str], test: impl Fn(&Rig) + Sync) {
    not_on_gpu!();
    let spellings = |name: &&str| {
        let mixed = name[..1].to_lowercase() + &name[1..].to_uppercase();
        [(1, name.to_lowercase()), (2, mixed), (3, name.to_uppercase())]
    };
    side_by_side(names.iter().flat_map(spellings), |(level, name)| test(&Rig::new(level).under(&name)));
}

/// Shares of 75 and 25, and the smaller has the higher priority.
fn unequal_shares(rig: &Rig) -> [Program; 2] {
    [rig.client(0).env("XSCHED_SHARE", "75"), rig.client(URGENT).env("XSCHED_SHARE", "25")]
}

#[test]
fn priority_serves_the_highest_and_divides_among_equals_by_share() {
    under(&["priority", "HPF"], |rig| {
        let with = |priority, share| rig.client(priority).env("XSCHED_SHARE", share);
        let mut clients = rig.join([with(1, "30"), with(1, "10"), with(0, "100")]);
        start_all(&mut clients);
        wait_split(&mut clients, [75, 25, 0]);
        leave_all(clients);
    });
}

#[test]
fn hhpf_holds_a_lower_program_on_another_device() {
    under(&["HHPF"], |rig| {
        let mut clients = rig.join([rig.client(1), rig.client(0).env("CUDA_VISIBLE_DEVICES", "1")]);
        assert_ne!(clients[0].unit().device, clients[1].unit().device);
        start_all(&mut clients);
        clients[1].wait_held();
        wait_split(&mut clients, [100, 0]);
        clients[0].finish();
        clients[1].advance(10);
        leave_all(clients);
    });
}

#[test]
fn chpf_follows_nice_and_renice() {
    under(&["CHPF"], |rig| {
        let mut clients = rig.join([rig.client(0), rig.underdog().priority(URGENT)]);
        start_all(&mut clients);
        wait_split(&mut clients, [100, 0]);
        let (which, pid) = (libc::PRIO_PROCESS, clients[0].pid);
        // SAFETY: neither call touches memory.
        assert_eq!(unsafe { libc::setpriority(which, pid, libc::getpriority(which, pid) + 2) }, 0);
        wait_split(&mut clients, [0, 100]);
        leave_all(clients);
    });
}

#[test]
fn share_divides_the_time_and_lends_what_is_idle() {
    let test = |rig: &Rig| {
        let mut clients = rig.join(unequal_shares(rig));
        start_all(&mut clients);
        wait_split(&mut clients, [75, 25]);
        clients[0].finish();
        clients[0].wait_idle();
        wait_usage("never held", &mut clients, |[_, small]| small.holds == 0 && small.served > 0.0);
        leave_all(clients);
    };
    if on_gpu() { test(&Rig::new(3).under("share")) } else { under(&["share", "PUP", "UP"], test) }
}

/// Each of two programs is held once in a round, and a stretch lasts 600 ms.
#[test]
fn the_timeslice_is_a_round_under_up_and_a_turn_under_pup() {
    under(&["UP", "PUP"], |rig| {
        let rounds = if rig.is_under("UP") { 4 } else { 2 };
        let mut clients =
            rig.join(unequal_shares(rig).map(|client| client.env("XSCHED_AUTO_XQUEUE_TIMESLICE", "150000")));
        start_all(&mut clients);
        wait_usage(&format!("held {rounds} times"), &mut clients, |usage| {
            is_split(usage, [75, 25]) && usage.iter().all(|each| each.holds == rounds)
        });
        leave_all(clients);
    });
}

#[test]
fn spup_divides_the_time_and_lends_none() {
    under(&["SPUP"], |rig| {
        let mut clients = rig.join(unequal_shares(rig));
        start_all(&mut clients);
        wait_split(&mut clients, [75, 25]);
        let [large, small] = clients;
        large.leave();
        let mut small = [small];
        wait_capped(&mut small, 25);
        leave_all(small);
    });
}

#[test]
fn deadline_serves_the_earliest_and_last_those_without_one() {
    under(&["deadline", "KEDF"], |rig| {
        let due_in = |priority, deadline| rig.client(priority).env("XSCHED_DEADLINE", deadline);
        let mut clients = rig.join([rig.client(2), due_in(1, "1h"), due_in(0, "1min")]);
        start_all(&mut clients);
        wait_split(&mut clients, [0, 0, 100]);
        clients[2].finish();
        wait_split(&mut clients, [0, 100, 0]);
        clients[1].finish();
        clients[0].advance(4);
        leave_all(clients);
    });
}

#[test]
fn lax_heeds_a_priority_only_once_the_laxity_has_run_out() {
    under(&["LAX"], |rig| {
        let lax = |priority, laxity| rig.client(priority).env("XSCHED_AUTO_XQUEUE_LAXITY", laxity);
        let mut clients = rig.join([rig.client(0), lax(2, "1h"), lax(1, "20000")]);
        start_all(&mut clients[..2]);
        wait_split(&mut clients, [50, 50, 0]);
        clients[2].start(STEADY);
        wait_split(&mut clients, [0, 0, 100]);
        leave_all(clients);
    });
}

#[test]
fn awf_serves_the_active_process() {
    under(&["AWF"], |rig| {
        let mut clients = rig.join([rig.client(0), rig.client(URGENT)]);
        start_all(&mut clients);
        for (active, split) in [(0, [100, 0]), (1, [0, 100])] {
            clients[active].focus();
            wait_split(&mut clients, split);
        }
        leave_all(clients);
    });
}

/// Six steps of a fifth make three times as much.
#[test]
fn fair_weighs_by_priority_and_starves_nobody() {
    under(&["fair", "CFS"], |rig| {
        let mut clients = rig.join([rig.client(6).env("XSCHED_SHARE", "10"), rig.client(0)]);
        start_all(&mut clients);
        wait_split(&mut clients, [75, 25]);
        leave_all(clients);
    });
}

#[test]
fn mlfq_puts_short_requests_before_endless_work() {
    under(&["MLFQ"], |rig| {
        let mut clients = rig.join([rig.client(URGENT), rig.client(0)]);
        clients[0].start(STEADY);
        clients[1].start("kernel micros=1000 batch=1 wait=stream pause=60000");
        if rig.level == 3 {
            clients[0].wait_slice(Slice::Short);
            clients[1].wait_slice(Slice::Long);
        } else {
            wait_usage("held by each request", &mut clients, |[endless, short]| {
                endless.holds >= 3 && short.holds == 0
            });
        }
        clients[1].finish();
        clients[1].start(STEADY);
        wait_split(&mut clients, [50, 50]);
        leave_all(clients);
    });
}

#[test]
fn an_unknown_name_warns_once_lists_the_valid_ones_and_means_priority() {
    not_on_gpu!();
    let rig = Rig::new(3).under("fastest");
    let mut clients = rig.join(unequal_shares(&rig));
    start_all(&mut clients);
    wait_split(&mut clients, [0, 100]);
    let words = "XSCHED_POLICY fastest priority share fair deadline \
                 HPF HHPF CHPF UP PUP SPUP KEDF LAX AWF CFS MLFQ";
    for client in clients.into_iter().rev() {
        let outcome = client.child.finish();
        rig.domain.assert_scheduled(outcome.assert_one_warning(&[]).pid);
        let said: Vec<_> = outcome.stderr.split(|c: char| !c.is_alphabetic() && c != '_').collect();
        assert!(words.split_whitespace().all(|word| said.contains(&word)), "{outcome}");
    }
}

#[test]
fn the_oldest_live_process_that_named_a_policy_decides() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let naming = |policy| rig.client(0).env("XSCHED_POLICY", policy);
    let mut clients = rig.join([75, 25].map(|share| rig.client(0).env("XSCHED_SHARE", share.to_string())));
    start_all(&mut clients);
    let policy =
        || Admin::open(&Domain::new(Some(&rig.domain.path()))).expect("it is there").policy().0.name();
    assert_eq!(policy(), "priority");

    let [oldest] = rig.join([naming("share")]);
    let [agreeing] = rig.join([naming("PUP")]);
    let [mut dissenting] = rig.join([naming("AWF")]);
    clients[0].focus();
    dissenting.run("kernel steps=9");
    wait_split(&mut clients, [75, 25]);
    oldest.leave();
    assert_eq!(policy(), "share");
    agreeing.child.kill();
    wait_split(&mut clients, [100, 0]);

    let outcome = dissenting.child.finish();
    rig.domain.assert_scheduled(outcome.assert_one_warning(&["XSCHED_POLICY", "AWF", "share"]).pid);
    wait_split(&mut clients, [75, 25]);
    assert_eq!(policy(), "priority");
    leave_all(clients);
}
