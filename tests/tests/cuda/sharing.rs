//! Deaths and stops, devices, users and namespaces, and a table or library that changes under a program.

use std::fs::{self, Permissions};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use sched_core::model::Slice;
use xsched_tests::{Program, find_program, is_root, library, on_gpu, skip};

use crate::client::{BURSTS, Client, STEADY, leave_all, let_work_escape, wait_for};
use crate::rig::{Rig, URGENT, WARM_UP, client_path, standin_kernel};

at_each_level! {
    a_stopped_or_killed_program_stops_holding_others [3],
    a_program_that_was_stopped_while_held_goes_on [],
    programs_compete_only_on_the_same_physical_device [],
    a_program_on_two_devices_is_held_on_the_contested_one [],
    programs_with_one_pid_in_two_namespaces_stay_distinct [],
    programs_outlive_their_table_and_their_library [],
}

/// Work of `holder` holds new work of `client`, which then completes.
#[track_caller]
fn assert_holds(holder: &mut Client, client: &mut Client, device: u32) {
    client.prepare(&format!("kernel steps=4 device={device}"));
    holder.spin();
    client.go();
    client.wait_held();
    client.assert_ran_nothing("held work");
    holder.stop_spinning();
    client.finish();
}

fn a_stopped_or_killed_program_stops_holding_others(rig: &Rig) {
    let [mut holder, mut client] = rig.join([rig.holder(), rig.client(0)]);
    client.start(STEADY);
    holder.start(STEADY);
    client.wait_held();
    holder.child.signal(libc::SIGSTOP);
    client.advance(30);
    holder.child.signal(libc::SIGCONT);
    client.wait_held();
    holder.child.kill();
    client.advance(30);
    client.leave();
}

fn a_program_that_was_stopped_while_held_goes_on(rig: &Rig) {
    let [mut holder, mut client] = rig.join([rig.holder(), rig.client(0)]);
    client.start(STEADY);
    holder.start(STEADY);
    client.wait_held();
    client.child.signal(libc::SIGSTOP);
    client.wait_idle();
    holder.finish();
    client.child.signal(libc::SIGCONT);
    client.advance(10);
    client.finish();
    client.wait_idle();
    assert_holds(&mut holder, &mut client, 0);
    client.leave();
}

#[test]
fn the_turn_passes_on_when_its_holder_is_stopped_or_killed() {
    let rig = Rig::new(3);
    let [mut urgent, mut victim, mut survivor] =
        rig.join([URGENT, 0, 0].map(|priority| rig.client(priority)));
    urgent.start(BURSTS);
    victim.start(STEADY);
    survivor.start(STEADY);
    for signal in [libc::SIGSTOP, libc::SIGKILL] {
        victim.child.signal(libc::SIGCONT);
        victim.advance(4);
        survivor.wait_held();
        victim.child.signal(signal);
        survivor.advance(40);
        survivor.wait_slice(Slice::Short);
    }
    leave_all([urgent, survivor]);
}

#[test]
fn the_short_slice_ends_when_an_idle_urgent_program_is_killed() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let [urgent, mut client] = rig.join([rig.client(URGENT), rig.client(0)]);
    client.start(STEADY);
    client.wait_slice(Slice::Short);
    urgent.child.kill();
    client.wait_slice(Slice::Stock);
    client.leave();
}

fn programs_compete_only_on_the_same_physical_device(rig: &Rig) {
    let seeing = |program: Program, devices| program.env("CUDA_VISIBLE_DEVICES", devices);
    let [mut holder, mut client] = rig.join([seeing(rig.holder(), "1"), seeing(rig.client(0), "0,1")]);
    holder.spin();
    client.run("kernel steps=20 device=0");
    assert_eq!(client.unit().holds, 0);
    holder.stop_spinning();
    assert_holds(&mut holder, &mut client, 1);
    client.leave();
}

fn a_program_on_two_devices_is_held_on_the_contested_one(rig: &Rig) {
    let [mut holder, mut client] = rig.join([rig.holder(), rig.client(0)]);
    holder.start("kernel micros=10000 batch=20");
    client.start("kernel device=0");
    client.wait_held();
    client.run("mixed device=1 steps=10 stream=null");
    let units = client.units();
    let device = holder.unit().device;
    assert!(
        units.len() == 2 && units.iter().all(|unit| (unit.holds > 0) == (unit.device == device)),
        "{units:#?}"
    );
    holder.finish();
    client.leave();
}

fn programs_with_one_pid_in_two_namespaces_stay_distinct(rig: &Rig) {
    let unshare = ["unshare", "--user", "--map-root-user", "--pid", "--fork"];
    if find_program("unshare").is_none() || !Program::new("true").through(unshare).run().status.success() {
        skip!("this user cannot make a PID namespace");
    }
    let [mut holder, mut client] = [(rig.holder(), URGENT), (rig.client(0), 0)].map(|(program, priority)| {
        let mut client = rig.spawn(&program.through(unshare).arg(WARM_UP));
        client.digest();
        let units = sched_core::observe(&rig.domain.path()).expect("the table is readable");
        client.pid = units.iter().find(|unit| unit.priority == priority).expect("it has joined").pid;
        client
    });
    assert_holds(&mut holder, &mut client, 0);
    for each in [holder, client] {
        each.child.finish().assert_clean();
    }
    let reports = rig.domain.reports();
    assert!(reports.len() == 2 && reports.iter().all(|report| report.pid == 1), "{reports:?}");
}

fn copy_in(rig: &Rig, file: &Path) -> PathBuf {
    let copy = rig.domain.scratch().join(file.file_name().expect("a file has a name"));
    _ = fs::remove_file(&copy);
    fs::copy(file, &copy).expect("the scratch folder is writable");
    copy
}

/// Makes `program` preload copies that lie in the scratch folder.
fn preloading_copies(rig: &Rig) -> impl Fn(Program) -> Program + use<> {
    let files = [library()].into_iter().chain((!on_gpu()).then(standin_kernel));
    let copies: Vec<_> = files.map(|file| copy_in(rig, &file)).collect();
    move |program| program.preloads(&copies)
}

fn programs_outlive_their_table_and_their_library(rig: &Rig) {
    let [mut client] = rig.join([preloading_copies(rig)(rig.client(0))]);
    client.start(STEADY);
    fs::remove_file(rig.domain.table()).expect("there is a table");
    let [mut holder] = rig.join([preloading_copies(rig)(rig.holder())]);
    wait_for("in the new table", || client.units(), |units| units.len() == 1);
    client.finish();
    client.wait_idle();
    assert_holds(&mut holder, &mut client, 0);
    client.leave();
}

#[test]
fn an_unusable_domain_costs_one_warning() {
    not_on_gpu!();
    let rig = Rig::new(3);
    fs::write(rig.domain.path(), "not a folder").expect("the scratch folder is writable");
    let outcome = rig.client(0).args(["run mixed steps=3", "run capture steps=3"]).run();
    let report = rig.domain.report(outcome.assert_one_warning(&["domain"]).pid);
    assert_eq!((report.level, report.commands), (0, 0));
}

#[test]
fn a_table_of_another_version_is_named_and_left_alone() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let [mut member] = rig.join([rig.client(0)]);
    member.child.signal(libc::SIGSTOP);
    // The version follows the eight bytes of the magic.
    let table = fs::File::options().write(true).open(rig.domain.table()).expect("there is a table");
    let signature = fs::read(rig.domain.table()).expect("there is a table")[..12].to_vec();
    table.write_all_at(&[0xff], 11).expect("the table is writable");
    let outcome = rig.client(URGENT).arg("run mixed steps=3").run();
    assert_eq!(rig.domain.report(outcome.assert_one_warning(&["version"]).pid).level, 0);
    table.write_all_at(&signature, 0).expect("the table is writable");
    member.child.signal(libc::SIGCONT);
    member.run("kernel steps=3");
    assert_eq!(member.unit().priority, 0);
    member.leave();
}

#[test]
fn an_ordinary_user_has_level_3() {
    if !is_root() || find_program("setpriv").is_none() {
        skip!("acting as another user needs root and setpriv");
    }
    let rig = Rig::new(3);
    let (client, copies) = (copy_in(&rig, &client_path()), preloading_copies(&rig));
    if !on_gpu() {
        let driver = rig.domain.scratch().join("libcuda.so.1");
        fs::rename(copy_in(&rig, &driver.canonicalize().expect("a link to the driver")), driver)
            .expect("moved");
    }
    let files = fs::read_dir(rig.domain.scratch()).expect("a folder").flatten().map(|entry| entry.path());
    for path in files.chain([rig.domain.scratch().into()]) {
        fs::set_permissions(path, Permissions::from_mode(0o777)).expect("the files are ours");
    }
    let nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];
    let program = |priority| copies(rig.program(&client)).priority(priority).through(nobody);

    let [urgent, mut second, mut third] = rig.join([URGENT, 2, 1].map(program));
    third.start(STEADY);
    urgent.wait_slice(Slice::Long);
    third.wait_slice(Slice::Short);
    second.spin();
    third.wait_held();
    let_work_escape();
    third.assert_stands_still("the third rank");
    second.stop_spinning();
    leave_all([urgent, second, third]);
}
