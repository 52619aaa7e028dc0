//! Copies between two GPUs, on a driver that makes them for mapped memory only if it is told the contexts.

use super::*;
use crate::memory::stage::Mode;

/// Each with what follows its size.
const FORMS: [(&str, &str); 8] = [
    ("cuMemcpy", ""),
    ("cuMemcpy_ptds", ""),
    ("cuMemcpyDtoD_v2", ""),
    ("cuMemcpyDtoD_v2_ptds", ""),
    ("cuMemcpyAsync", " STREAM"),
    ("cuMemcpyAsync_ptsz", " 0"),
    ("cuMemcpyDtoDAsync_v2", " 0"),
    ("cuMemcpyDtoDAsync_v2_ptsz", " STREAM"),
];

fn flawed(program: Program) -> Program {
    program.env("STANDIN_CUDA_FLAWS", "no-far-copies")
}

#[track_caller]
fn copy_in_each_form(caller: &mut Caller, ends: [usize; 2]) {
    let stream = caller.new_stream().to_string();
    for (value, (form, rest)) in (1..).step_by(2).zip(FORMS) {
        for (value, [to, from]) in [(value, ends), (value + 1, [ends[1], ends[0]])] {
            caller.set_word(from, value);
            caller.call(&format!("{form} {to} {from} 4{}", rest.replace("STREAM", &stream)));
            caller.call("cuCtxSynchronize");
            assert_eq!(caller.word(to), value, "{form}");
        }
    }
}

#[test]
fn allocations_are_copied_between_devices_without_peer_access() {
    not_on_gpu!();
    let stage = Stage::new(Mode::Heard);
    for (program, moves) in [(stage.outsider(), false), (stage.owners(), true)] {
        let mut owner = stage.loaded(&flawed(program), BLOCK);
        let near = owner.alloc(BLOCK) + PAGE;
        owner.enter(1);
        // The small one is the driver's own.
        let (far, small) = (owner.alloc(BLOCK), owner.alloc(4096));
        if moves {
            ["swap", "resume"].iter().for_each(|verb| _ = owner.order(verb).finish().assert_success());
            assert!(owner.moves() > 0);
        }
        for device in [0, 1] {
            owner.enter(device);
            [[near, far], [near, small], [far, small]]
                .into_iter()
                .for_each(|ends| copy_in_each_form(&mut owner, ends));
        }
        if moves {
            owner.leave();
        }
    }
}

#[test]
fn an_import_is_copied_to_another_device() {
    not_on_gpu!();
    let stage = Stage::new(Mode::Heard);
    let (mut owner, mut guest) = (stage.owner(), stage.open(&flawed(stage.fixed("guest", 0))));
    let at = owner.alloc(BLOCK);
    let opened = guest.import(&owner.export(at)).unwrap();
    guest.enter(1);
    let far = guest.alloc(BLOCK);
    copy_in_each_form(&mut guest, [opened, far]);
    stage.domain.assert_scheduled(guest.finish().assert_clean().pid);
    owner.leave();
}

#[test]
fn the_programs_own_mappings_get_the_drivers_answer() {
    not_on_gpu!();
    let stage = Stage::new(Mode::Heard);
    for program in [stage.outsider(), stage.owners()] {
        let mut caller = stage.open(&flawed(program));
        let handle = caller.try_create(BLOCK).unwrap();
        let mapped = caller.map_open(handle);
        caller.enter(1);
        let far = caller.alloc(4096);
        assert_eq!(caller.try_call(&format!("cuMemcpy {far} {mapped} 4")), Err(INVALID_VALUE));
    }
}
