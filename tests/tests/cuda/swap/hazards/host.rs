//! The host's memory: nothing moves for which it or a control group lacks the room, and moves leave nothing behind.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use sched_core::model::Hindrance;
use xsched_tests::skip;

use super::*;
use crate::client::wait_for;
use crate::memory::stage::Mode;
use crate::memory::{GIB, OUT_OF_MEMORY};
use crate::rig::side_by_side;
use crate::swap::model::How;

in_each_mode! {
    many_moves_leave_nothing_behind,
}

/// What a program sees in place of the host's files. Its control group is `/jobs/ours`.
struct Host {
    folder: PathBuf,
    version: u8,
}

#[derive(Clone, Copy, Debug)]
enum Lack {
    Host,
    /// In the control group with this path.
    Group(&'static str),
}

const GROUPS: [&str; 2] = ["jobs", "jobs/ours"];
const TOTAL: usize = 64 * GIB;
const LIMIT: usize = 48 * GIB;

impl Host {
    fn new(stage: &Stage, version: u8) -> Self {
        let host = Self { folder: stage.domain.scratch().join("host"), version };
        host.write("cgroup", if version == 1 { "4:memory:/jobs/ours\n0::/\n" } else { "0::/jobs/ours\n" });
        host.relieve();
        host
    }

    /// A file stays the same one, and is never empty.
    fn write(&self, name: &str, text: &str) {
        let path = self.folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut file = File::options().write(true).create(true).truncate(false).open(path).unwrap();
        file.write_all(text.as_bytes()).unwrap();
    }

    fn leave_room(&self, lack: Lack, bytes: usize) {
        match lack {
            Lack::Host => {
                let lines = [("MemTotal:", TOTAL), ("MemFree:", bytes), ("MemAvailable:", bytes)];
                self.write(
                    "meminfo",
                    &lines.map(|(name, bytes)| format!("{name}{:15} kB\n", bytes >> 10)).concat(),
                );
            }
            Lack::Group(path) => {
                let (folder, limit, usage) = match self.version {
                    1 => ("groups/memory", "limit_in_bytes", "usage_in_bytes"),
                    _ => ("groups", "max", "current"),
                };
                // Both figures that are used have the same length.
                self.write(&format!("{folder}/{path}/memory.{limit}"), &format!("{LIMIT}\n"));
                self.write(&format!("{folder}/{path}/memory.{usage}"), &format!("{}\n", LIMIT - bytes));
            }
        }
    }

    fn relieve(&self) {
        let places = [Lack::Host].into_iter().chain(GROUPS.map(Lack::Group));
        places.for_each(|place| self.leave_room(place, TOTAL / 2));
    }

    fn adopt(&self, program: Program) -> Program {
        let script = r#"for it in meminfo $$/cgroup; do mount -c --bind "$0/${it#*/}" /proc/$it || exit; done
            mount -c --bind "$0/groups" /sys/fs/cgroup && exec "$@""#;
        let folder = self.folder.to_str().unwrap();
        program.through(["unshare", "--map-root-user", "--mount", "sh", "-c", script, folder])
    }
}

fn with_each_lack(test: impl Fn(&Stage, &Host, Lack) + Sync) {
    not_on_gpu!();
    let trial = Stage::new(Mode::Heard);
    if !Host::new(&trial, 2).adopt(Program::new("true")).run().status.success() {
        skip!("needs mount namespaces, and to cover files of /proc in one");
    }
    let groups = [1, 2].into_iter().flat_map(|version| GROUPS.map(|path| (version, Lack::Group(path))));
    side_by_side(groups.chain([(2, Lack::Host)]), |(version, lack)| {
        let stage = Stage::new(Mode::Heard);
        test(&stage, &Host::new(&stage, version), lack);
    });
}

#[test]
fn without_room_on_the_host_nothing_moves_and_the_asker_is_refused() {
    with_each_lack(|stage, host, lack| {
        let owner = stage.loaded(&host.adopt(stage.owners()), 2 * BLOCK);
        let mut asker = stage.small(&stage.swapping("asker", 10));
        // What the owner has last told of the host is out of date.
        host.leave_room(lack, PAGE);
        assert_eq!(asker.overload(BLOCK), Err(OUT_OF_MEMORY));
        assert_eq!(owner.swap().moved_out, 0);
        host.relieve();
        wait_for("served", || asker.overload(BLOCK), Result::is_ok).unwrap();
        assert!(owner.away() >= BLOCK);
        asker.end();
        owner.end();
    });
}

#[test]
fn a_job_that_is_sent_out_without_room_on_the_host_says_why_it_stays() {
    with_each_lack(|stage, host, lack| {
        host.leave_room(lack, PAGE);
        let mut owner = stage.loaded(&host.adopt(stage.owners()), BLOCK);
        let outcome = owner.order("swap").finish();
        assert!(!outcome.status.success() && outcome.stderr.contains(Hindrance::Host.reason()), "{outcome}");
        assert_eq!(owner.swap().moved_out, 0);
        owner.come_back();
        owner.step();
        owner.end();
    });
}

#[test]
fn memory_that_is_kept_for_the_next_move_is_given_up_when_the_host_runs_low() {
    with_each_lack(|stage, host, lack| {
        let owner = stage.loaded(&host.adopt(stage.owners()), 4 * BLOCK);
        owner.round_trip(4 * BLOCK);
        assert_eq!(owner.swap().stock.spare as usize, 4 * BLOCK);
        let before = private_bytes(&owner);
        host.leave_room(lack, PAGE);
        owner.wait_swap("without spare memory", |swap| swap.stock.spare == 0);
        assert!(private_bytes(&owner) + 3 * BLOCK < before);
        owner.end();
    });
}

/// The host memory that is the process's own. What stands for mapped memory of the device is not.
fn private_bytes(model: &Model) -> usize {
    let status = fs::read_to_string(format!("/proc/{}/status", model.pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<usize>().unwrap() << 10
}

fn many_moves_leave_nothing_behind(stage: &Stage) {
    let mut owner = stage.owner();
    let play = |owner: &mut Model, rounds| {
        for round in 0..rounds {
            owner.load(BLOCK, if round % 2 == 0 { How::Allocated } else { How::Mapped });
            let context = owner.get(&format!("cuCtxCreate_v2 {OUT} 0 0"));
            owner.alloc(BLOCK);
            owner.round_trip(3 * BLOCK);
            // Every other time they end while they are away.
            if round % 4 < 2 {
                owner.go_out(3 * BLOCK);
            }
            owner.call(&format!("cuCtxDestroy_v2 {context}"));
            owner.unload();
            owner.come_back();
        }
    };
    let entries =
        |owner: &Model, name| fs::read_dir(format!("/proc/{}/{name}", owner.pid())).unwrap().count();
    let maps =
        |owner: &Model| fs::read_to_string(format!("/proc/{}/maps", owner.pid())).unwrap().lines().count();
    let has = |owner: &Model| {
        [owner.resident(), entries(owner, "fd"), entries(owner, "task"), maps(owner), private_bytes(owner)]
    };
    owner.round_trip(BLOCK);
    let unplayed = private_bytes(&owner);
    play(&mut owner, 4);
    wait_for("rid of its buffers", || private_bytes(&owner), |&now| now < unplayed + 3 * BLOCK);
    let first = has(&owner);
    play(&mut owner, 24);
    // A leak would be a mapping or a piece for each round, and the heap varies by less. The buffers of memory that has
    // been freed go once the program is idle.
    let slack = [0, 0, 0, 12, 3 * BLOCK];
    wait_for(
        &format!("no larger than {first:?}"),
        || has(&owner),
        |now| (0..5).all(|it| now[it] <= first[it] + slack[it]),
    );
    owner.leave();
}
