//! Which processes are one job, and steering them together.

use std::fs;

use sched_core::Observed;
use sched_core::model::State;
use xsched_tests::opencl::{self, LINK_TO_LOADER, on_device, start_echo};
use xsched_tests::{Child, Domain, Program, artifact, compile_c, gpu_turn};

use crate::ask::{ask, refused};
use crate::client::{STEADY, leave_all};
use crate::rig::Rig;
use crate::usage::{is_near, start_all, wait_usage};

/// What `xsched run` has started: a program that starts OpenCL workers on request.
struct Launcher<'a> {
    domain: &'a Domain,
    child: Child,
}

impl<'a> Launcher<'a> {
    fn program(domain: &Domain, flags: &str) -> Program {
        let path = domain.scratch().join("launcher");
        if !path.exists() {
            compile_c(domain.scratch(), "launcher", include_str!("launcher.c"), &["-ldl"]);
        }
        let run =
            on_device(domain.program(artifact("xsched", "xsched"))).arg("run").args(flags.split_whitespace());
        run.arg(path).arg(artifact("opencl-client", "opencl-client")).arg("rounds 2 10")
    }

    fn start(domain: &'a Domain, flags: &str) -> Self {
        Self { domain, child: Self::program(domain, flags).spawn() }
    }

    /// Starts a worker with `variable`, and returns it once it has given the device work.
    #[track_caller]
    fn add(&mut self, variable: &str) -> Observed {
        let pid = self.child.ask(variable).parse().expect("a pid");
        self.domain.wait_for(pid, "at work", |unit| unit.commands > 0)
    }

    #[track_caller]
    fn kill(&self, worker: Observed) {
        // SAFETY: it is a worker of this test's, and has not ended.
        assert_eq!(unsafe { libc::kill(worker.pid as i32, libc::SIGKILL) }, 0);
        self.domain.wait_for_units("it is gone", |units| units.iter().all(|unit| unit.pid != worker.pid));
    }
}

#[test]
fn what_run_starts_is_one_job_with_the_share_and_cap_of_its_oldest_process() {
    let (_turn, domain) = (gpu_turn(), Domain::new());
    let (mut launcher, mut other) = (Launcher::start(&domain, "--share 40"), Launcher::start(&domain, ""));
    let apart = launcher.add("XSCHED_SHARE=10");
    let (first, capped, later) =
        (launcher.add(""), launcher.add("XSCHED_CAP=30"), launcher.add("XSCHED_CAP=60"));
    assert_eq!((capped.job, capped.share, capped.cap), (first.job, 40, 30));
    domain.wait_for(first.pid, "under its mate's cap", |unit| unit.cap == 30);
    assert_eq!([(apart.share, apart.cap), (later.share, later.cap)], [(10, 100), (40, 60)]);
    let mut jobs = [first.job, apart.job, later.job, other.add("").job];
    jobs.sort();
    assert!(jobs.windows(2).all(|pair| pair[0] != pair[1]), "{jobs:?}");

    launcher.kill(capped);
    domain.wait_for(first.pid, "free of the cap", |unit| unit.cap == 100);
    assert_eq!(launcher.add("XSCHED_CAP=70").job, first.job);
}

#[test]
fn what_is_set_for_a_job_reaches_its_later_workers_even_when_none_is_left() {
    let (_turn, domain) = (gpu_turn(), Domain::new());
    ask(&domain, "policy AWF");
    let mut launcher = Launcher::start(&domain, "--name Sweep --cap 80");
    xsched_tests::wait_until("it has a job", || {
        crate::xsched(&domain).args(["pause", "sweep"]).run().status.success()
    });
    let pid = launcher.child.ask("").parse().expect("a pid");
    let first = domain.wait_for(pid, "paused", |unit| unit.state == State::Paused && unit.held);
    assert_eq!((first.cap, first.device_time < 100_000_000), (80, true));

    ask(&domain, &format!("resume {}", first.job));
    ask(&domain, "set Sweep --cap 20 --share 5");
    ask(&domain, "focus Sweep");
    let is_steered = |unit: Observed| {
        (unit.job, unit.cap, unit.share, unit.focused, unit.paused) == (first.job, 20, 5, true, false)
    };
    assert!(is_steered(domain.unit(pid)), "{:?}", domain.unit(pid));
    launcher.kill(first);
    assert!(is_steered(launcher.add("")), "{:?}", domain.units());

    ask(&domain, "set Sweep --name other");
    refused(&domain, "pause nothing", 1, r#"no job in the domain is called "nothing""#);
    for slip in ["Oth", "ohter", "examples/other"] {
        refused(&domain, &format!("pause {slip}"), 1, "Did you mean other?");
    }
    refused(&domain, &format!("pause {}", launcher.child.pid()), 1, "name its job: other or j");
}

#[test]
fn a_pid_means_one_process_and_an_ambiguous_name_nothing() {
    let (_turn, domain) = (gpu_turn(), Domain::new());
    let (mut launcher, mut twin) = (Launcher::start(&domain, "--share 40"), Launcher::start(&domain, ""));
    let (first, second, other) = (launcher.add(""), launcher.add(""), twin.add(""));
    let outcome = refused(&domain, "pause launcher", 1, r#"2 jobs are called "launcher""#);
    assert!([first.job, other.job].iter().all(|job| outcome.stderr.contains(&job.to_string())), "{outcome}");

    ask(&domain, &format!("pause {}", first.pid));
    let outcome = crate::xsched(&domain).args(["set", &second.pid.to_string(), "--cap", "10"]).run();
    assert!(outcome.assert_success().stderr.contains("is now the job opencl-client (j"), "{outcome}");
    let [first_now, second_now] = [first, second].map(|unit| domain.unit(unit.pid));
    assert_eq!((first_now.paused, first_now.cap, first_now.job), (true, 100, first.job));
    assert_eq!((second_now.paused, second_now.cap, second_now.share), (false, 10, 40));
    assert_ne!(second_now.job, first.job);

    // Alone it stays in its job, until a mate comes.
    ask(&domain, &format!("set {} --cap 10", other.pid));
    assert_eq!(domain.unit(other.pid).job, other.job);
    let mate = twin.add("");
    assert_eq!((mate.job, mate.cap), (other.job, 100));
    domain.wait_for(other.pid, "a job of its own", |unit| unit.job != other.job && unit.cap == 10);
}

#[test]
fn a_priority_for_a_pid_reaches_its_hinted_queues() {
    let (_turn, domain) = (gpu_turn(), Domain::new());
    fs::write(domain.scratch().join("client.h"), include_str!("../../c/client.h")).expect("it is writable");
    let flags = [LINK_TO_LOADER, "-ldl", "-idirafter", "/usr/local/cuda/include"];
    let path = compile_c(domain.scratch(), "hinted", include_str!("queue_groups.c"), &flags);
    let program = start_echo(&on_device(domain.program(path)));
    domain.wait_for_units("there are three", |units| units.len() == 3);
    ask(&domain, &format!("set {} -p -5", program.pid()));
    assert!(domain.units().iter().all(|unit| unit.priority == -5), "{:?}", domain.units());
    domain.assert_scheduled(program.finish().assert_clean().pid);
}

#[test]
fn a_slurm_job_or_a_pod_is_one_job_with_what_run_starts_in_it() {
    let _turn = gpu_turn();
    for (variable, value) in [("SLURM_JOB_ID", "42"), ("KUBERNETES_SERVICE_HOST", "cluster")] {
        let domain = Domain::new();
        let plain = opencl::Client::idle(&opencl::client(&domain).env(variable, value));
        let start = |flags| Launcher {
            domain: &domain,
            child: Launcher::program(&domain, flags).env(variable, value).spawn(),
        };
        let (mut inside, job) = (start("--cap 50"), domain.unit(plain.pid()).job);
        assert_eq!(inside.add("").job, job, "{variable}");
        domain.wait_for(plain.pid(), "under the job's cap", |unit| unit.cap == 50);

        let mut apart = start("--cap 20");
        let (first, second) = (apart.add(""), apart.add(""));
        assert!(first.job != job && (second.job, second.cap) == (first.job, 20), "{first:?}, {second:?}");
        plain.finish(&domain);
    }
}

#[test]
fn a_key_that_is_used_again_begins_a_new_job() {
    let (_turn, domain) = (gpu_turn(), Domain::new());
    let program = opencl::client(&domain).env("XSCHED_JOB", "mine");
    let [first, second] = [(); 2].map(|()| opencl::Client::idle(&program));
    ask(&domain, "set opencl-client --cap 10");
    assert_eq!([&first, &second].map(|client| domain.unit(client.pid()).cap), [10, 10]);
    first.finish(&domain);
    second.into_child().kill();
    let third = opencl::Client::idle(&program);
    assert_eq!(domain.unit(third.pid()).cap, 100);
    third.finish(&domain);
}

#[test]
fn a_signal_to_the_launcher_begins_the_grace_of_its_workers() {
    let (_turn, domain) = (gpu_turn(), Domain::new());
    let rules = domain.scratch().join("rules.toml");
    fs::write(&rules, format!("domain = {:?}", domain.path())).expect("it is writable");
    let by_rules =
        Launcher::program(&domain, "--name ending").without_env("XSCHED_DOMAIN").env("XSCHED_CONFIG", rules);
    let (mut launcher, mut other) =
        (Launcher { domain: &domain, child: by_rules.spawn() }, Launcher::start(&domain, "--name staying"));
    let (workers, bystander) = ([launcher.add(""), launcher.add("")], other.add(""));
    ask(&domain, "pause ending");
    ask(&domain, "pause staying");
    let held = workers.map(|worker| domain.wait_until_held(worker.pid));
    launcher.child.signal(libc::SIGTERM);
    launcher.child.expect("told");
    for worker in held {
        domain.wait_for(worker.pid, "at work in a grace", |unit| {
            unit.grace > 0 && unit.commands > worker.commands + 10
        });
    }
    let bystander = domain.unit(bystander.pid);
    assert_eq!((bystander.grace, bystander.state), (0, State::Paused));
}

#[test]
fn a_launcher_that_uses_no_device_steers_its_job_through_the_api() {
    let (_turn, domain) = (gpu_turn(), Domain::new());
    let mut launcher = Launcher::start(&domain, "");
    assert_eq!(launcher.child.ask("20"), "0");
    let worker = launcher.add("");
    assert_eq!((worker.cap, launcher.child.ask("30")), (20, "0".into()));
    domain.wait_for(worker.pid, "under the new cap", |unit| unit.cap == 30);
    launcher.child.signal(libc::SIGTERM);
    domain.wait_for(worker.pid, "in a grace", |unit| unit.grace > 0);
}

at_each_level! {
    three_workers_have_one_share_and_one_cap [2, 3],
}

fn three_workers_have_one_share_and_one_cap(rig: &Rig) {
    ask(&rig.domain, "policy share");
    let worker = || rig.client(0).env("XSCHED_JOB", "three").env("XSCHED_NAME", "three");
    let mut clients = rig.join([worker(), worker(), worker(), rig.client(0)]);
    start_all(&mut clients);
    wait_usage("split evenly between the jobs", &mut clients, |usage| {
        is_near(100.0 * usage[3].served / usage.iter().map(|each| each.served).sum::<f64>(), 50)
    });
    ask(&rig.domain, "set three --cap 20");
    wait_usage("under one cap", &mut clients, |usage| {
        is_near(100.0 * usage[3].served / usage.iter().map(|each| each.served).sum::<f64>(), 80)
    });
    leave_all(clients);
}

#[test]
fn beneath_a_leader_each_worker_gets_the_short_slice() {
    let rig = Rig::new(3);
    let worker = || rig.client(0).env("XSCHED_JOB", "two");
    let [leader, mut first, mut second] = rig.join([rig.client(crate::rig::URGENT), worker(), worker()]);
    for worker in [&mut first, &mut second] {
        worker.start(STEADY);
    }
    for worker in [&mut first, &mut second] {
        worker.wait_slice(sched_core::model::Slice::Short);
        worker.wait_holds(2);
        worker.advance(20);
    }
    leave_all([leader, first, second]);
}
