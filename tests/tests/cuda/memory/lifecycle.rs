//! Accounts when contexts, processes and the table come and go.

use std::fs;

use xsched_tests::{on_gpu, wait_until};

use super::caller::OUT;
use super::kinds::Kind;
use super::stage::{Mode, Stage};
use super::{GIB, MIB, OUT_OF_MEMORY};
use crate::rig::WARM_UP;

const BYTES: usize = 64 * MIB;

in_each_mode! {
    a_contexts_end_frees_what_it_held on_gpu,
    pools_and_mappings_outlive_a_reset,
    a_killed_process_leaves_its_room_to_the_job on_gpu,
    a_forked_child_neither_takes_nor_keeps_the_account,
    a_new_program_starts_with_nothing,
    accounts_and_limits_outlive_their_table,
    a_process_keeps_its_limit_without_a_domain,
}

fn a_contexts_end_frees_what_it_held(stage: &Stage) {
    let mut caller = stage.start(&stage.limited("3g"));
    caller.call("cuInit 0");
    let kept = caller.get(&format!("cuCtxCreate_v3 {OUT} 0 0 0 0"));
    let at = caller.alloc(BYTES);
    let (base, slack) = (caller.held(), if on_gpu() { BYTES / 2 } else { 0 });
    for end in ["cuCtxDestroy_v2", "cuDevicePrimaryCtxRelease_v2", "cuDevicePrimaryCtxReset_v2"] {
        let argument = match end {
            "cuCtxDestroy_v2" => caller.get(&format!("cuCtxCreate_v3 {OUT} 0 0 0 0")),
            _ => {
                caller.enter(0);
                0
            }
        };
        let mut kinds = vec![Kind::Plain, Kind::Pitched, Kind::Array, Kind::Managed];
        // Driver 580 can crash, with no preload too, when a context ends that has a mipmapped array.
        kinds.extend((!on_gpu()).then_some(Kind::Mipmapped));
        kinds.iter().for_each(|kind| _ = caller.take(*kind, BYTES).unwrap());
        if end != "cuCtxDestroy_v2" {
            // This release is not the last.
            caller.enter(0);
            caller.call("cuDevicePrimaryCtxRelease_v2 0");
        }
        assert!(caller.held() >= base + kinds.len() * BYTES);
        caller.call(&format!("{end} {argument}"));
        assert!(caller.held().abs_diff(base) <= slack, "{} is not {base} after {end}", caller.held());
        caller.assert_balanced(&format!("after {end}"));
    }
    caller.call(&format!("cuCtxSetCurrent {kept}"));
    caller.free(at);
    caller.assert_balanced("in the end");
    caller.finish().assert_clean();
}

fn pools_and_mappings_outlive_a_reset(stage: &Stage) {
    let mut caller = stage.open(&stage.plain());
    let base = caller.held();
    let taken =
        [Kind::DefaultPool, Kind::OwnPool, Kind::Mapped].map(|kind| caller.take(kind, BYTES).unwrap());
    caller.call("cuDevicePrimaryCtxReset_v2 0");
    assert_eq!(caller.held(), 3 * BYTES);
    caller.enter(0);
    taken.into_iter().for_each(|taken| caller.give_back(taken));
    assert_eq!(caller.held(), base);
}

fn a_killed_process_leaves_its_room_to_the_job(stage: &Stage) {
    let [mut victim, mut heir] = [(); 2].map(|()| stage.open(&stage.limited("2g")));
    let free = victim.info().0;
    victim.alloc(free);
    assert_eq!(heir.try_alloc(BYTES), Err(OUT_OF_MEMORY));
    let pid = victim.child.kill().pid;
    // With no wait.
    heir.alloc(free);
    assert_eq!((stage.account(pid, 0).held, heir.info().0), (0, 2 * GIB - heir.held()));
}

fn a_forked_child_neither_takes_nor_keeps_the_account(stage: &Stage) {
    let [mut parent, mut mate] = [(); 2].map(|()| stage.open(&stage.limited("2g")));
    let at = parent.alloc(GIB);
    let (held, free) = (parent.held(), mate.info().0);
    // The driver does not work in the child, which then exits.
    assert_eq!(parent.child.ask(&format!("fork call dlsym cuMemFree_v2 {at}")), "3");
    parent.child.line();
    let idler = parent.child.ask("fork-idler").parse().unwrap();
    assert_eq!((parent.held(), stage.account(idler, 0).held, mate.info().0), (held, 0, free));

    parent.child.signal(libc::SIGKILL);
    wait_until("the job has its room back", || mate.info().0 == free + held);
    mate.alloc(free + held);
}

fn a_new_program_starts_with_nothing(stage: &Stage) {
    let mut caller = stage.open(&stage.limited("1g"));
    let free = caller.info().0;
    caller.alloc(free);
    assert_eq!(caller.child.ask("exec say again"), "again");
    assert_eq!(caller.held(), 0);
    caller.enter(0);
    caller.alloc(free);
    caller.assert_balanced("after exec");
}

fn accounts_and_limits_outlive_their_table(stage: &Stage) {
    let mut old = stage.open(&stage.limited("1g"));
    let mut server = stage.open(&stage.reserving("server", "1g"));
    let at = old.alloc(512 * MIB);
    fs::remove_file(stage.domain.table()).unwrap();
    assert_eq!(old.try_alloc(512 * MIB + 1), Err(OUT_OF_MEMORY));
    for caller in [&mut old, &mut server] {
        wait_until("it is in the new table", || {
            assert!(caller.child.ask(WARM_UP).starts_with("ok "));
            caller.held() > 0
        });
        caller.assert_balanced("in the new table");
    }
    let mut new = stage.open(&stage.limited("1g"));
    assert_eq!(new.try_alloc(512 * MIB), Err(OUT_OF_MEMORY));
    old.free(at);
    new.alloc(512 * MIB);
    assert_eq!(stage.open(&stage.plain()).try_alloc(2 * GIB + 512 * MIB), Err(OUT_OF_MEMORY), "the reserve");
}

fn a_process_keeps_its_limit_without_a_domain(stage: &Stage) {
    fs::write(stage.domain.path(), "a file").unwrap();
    let mut caller = stage.open(&stage.limited("1g"));
    let at = caller.alloc(768 * MIB);
    assert_eq!((caller.try_alloc(512 * MIB), caller.info().1), (Err(OUT_OF_MEMORY), GIB));
    caller.free(at);
    caller.alloc(512 * MIB);
}

#[test]
fn an_account_is_right_again_after_a_checkpoint_and_a_restore() {
    not_on_gpu!();
    let stage = Stage::new(Mode::Heard);
    let mut caller = stage.open(&stage.limited("1g"));
    let at = caller.alloc(768 * MIB);
    let held = caller.held();
    assert_eq!(caller.child.ask("checkpoint"), "checkpointed");
    assert_eq!(stage.machine().held_by(caller.pid(), 0), 0);
    assert_eq!(caller.child.ask("restore"), "restored");
    // The restored objects are found to be its own at its next allocation.
    caller.alloc(BYTES);
    assert_eq!(caller.held(), held + BYTES);
    caller.free(at);
    caller.assert_balanced("in the end");
}
