//! Memory of `cuMemAlloc` that processes share by a handle.

use super::*;
use crate::client::wait_for;
use crate::memory::stage::Mode;

const MAP_FAILED: i32 = 205;
const INVALID_CONTEXT: i32 = 201;
const INVALID_HANDLE: i32 = 400;
/// More pieces than one reply has, and no whole number of pages.
const LARGE: usize = 70 * MIB + 4096;

in_each_mode! {
    both_see_one_memory_which_stays_while_the_rest_moves,
    opens_are_counted_and_the_last_close_gives_the_memory_back,
}

impl Caller<'_> {
    /// The handle, as an argument.
    #[track_caller]
    pub(super) fn export(&mut self, at: usize) -> String {
        format!("{:?}", self.call(&format!("cuIpcGetMemHandle [0,0,0,0,0,0,0,0] {at}"))).replace(' ', "")
    }

    #[track_caller]
    pub(super) fn import(&mut self, handle: &str) -> Answer<usize> {
        self.try_get(&format!("cuIpcOpenMemHandle_v2 {OUT} {handle} 1"))
    }

    #[track_caller]
    fn close(&mut self, at: usize) -> Answer<()> {
        self.try_call(&format!("cuIpcCloseMemHandle {at}")).map(drop)
    }

    pub(super) fn threads(&self) -> Vec<String> {
        let tasks = std::fs::read_dir(format!("/proc/{}/task", self.pid())).unwrap();
        tasks.filter_map(|task| std::fs::read_to_string(task.ok()?.path().join("comm")).ok()).collect()
    }

    fn descriptors(&self) -> usize {
        std::fs::read_dir(format!("/proc/{}/fd", self.pid())).unwrap().count()
    }
}

/// An owner with a marked block besides its model, that block and its handle, and a guest without the setting.
fn pair(stage: &Stage) -> (Model<'_>, usize, String, Caller<'_>) {
    let mut owner = stage.owner();
    let at = owner.alloc(BLOCK);
    owner.mark(at, BLOCK, 1);
    let handle = owner.export(at);
    (owner, at, handle, stage.open(&stage.fixed("guest", 0)))
}

/// The exporter's thread may not have closed its descriptors yet.
#[track_caller]
fn wait_free(watcher: &mut Caller, bytes: usize) {
    wait_for("free memory", || watcher.info().0, |&free| free == bytes);
}

fn both_see_one_memory_which_stays_while_the_rest_moves(stage: &Stage) {
    let mut owner = stage.owner();
    let at = owner.alloc(LARGE);
    owner.mark(at, LARGE, 1);
    owner.round_trip(BLOCK + LARGE.next_multiple_of(PAGE));
    assert!(!owner.threads().contains(&"xsched-ipc\n".into()));
    let handle = owner.export(at);
    assert_eq!(owner.export(at + LARGE - 1), handle);
    for (seed, program) in [(1, stage.fixed("guest", 0)), (2, stage.swapping("guest", 0))] {
        let mut guest = stage.loaded(&program, BLOCK);
        owner.go_out(BLOCK);
        let opened = guest.import(&handle).unwrap();
        guest.assert_marked(opened, LARGE, seed);
        guest.mark(opened, LARGE, seed + 1);
        assert_eq!(owner.away(), BLOCK);
        owner.come_back();
        owner.assert_marked(at, LARGE, seed + 1);
        guest.leave();
    }
    assert!(owner.threads().contains(&"xsched-ipc\n".into()));
    assert_eq!(owner.export(at), handle);
    owner.leave();
}

fn opens_are_counted_and_the_last_close_gives_the_memory_back(stage: &Stage) {
    let (mut owner, at, handle, mut guest) = pair(stage);
    let mut watcher = stage.open(&stage.outsider());
    let (opened, with_block) = (guest.import(&handle).unwrap(), watcher.info().0);
    assert_eq!(guest.import(&handle), Ok(opened));
    owner.free(at);
    assert_eq!(guest.close(opened), Ok(()));
    guest.assert_marked(opened, BLOCK, 1);
    assert_eq!(guest.close(opened), Ok(()));
    wait_free(&mut watcher, with_block + BLOCK);
    guest.assert_balanced("after the close");
    guest.finish().assert_clean();
    owner.leave();
}

#[test]
fn mistakes_get_the_drivers_answers() {
    not_on_gpu!();
    let stage = Stage::new(Mode::Heard);
    let play = |owners: Program, guests: Program| {
        let (mut owner, mut guest) = (stage.open(&owners), stage.open(&guests));
        let mut outsider = stage.open(&stage.outsider());
        let (at, native) = (owner.alloc(BLOCK - 1000), outsider.alloc(BLOCK));
        let (handle, native) = (owner.export(at), outsider.export(native));
        let (opened, native) = (guest.import(&handle).unwrap(), guest.import(&native).unwrap());
        assert_eq!(owner.import(&handle), Err(INVALID_CONTEXT));
        let of_owner = [
            format!("cuIpcGetMemHandle 0 {at}"),
            format!("cuIpcGetMemHandle [0,0,0,0,0,0,0,0] {}", at + BLOCK - 1),
            format!("cuIpcCloseMemHandle {at}"),
        ];
        let of_guest = [
            format!("cuIpcOpenMemHandle_v2 0 {handle} 1"),
            format!("cuIpcOpenMemHandle_v2 {OUT} {handle} 2"),
            format!("cuIpcOpenMemHandle_v2 {OUT} [0,0,0,0,0,0,0,0] 1"),
            format!("cuIpcGetMemHandle [0,0,0,0,0,0,0,0] {opened}"),
            format!("cuMemRetainAllocationHandle {OUT} {opened}"),
            format!("cuMemUnmap {opened} {BLOCK}"),
            format!("cuMemSetAccess {opened} {BLOCK} [{},0] 1", location(0)),
            format!("cuIpcCloseMemHandle {}", opened + PAGE),
            format!("cuIpcCloseMemHandle {native}"),
            format!("cuIpcCloseMemHandle {opened}"),
            format!("cuIpcCloseMemHandle {opened}"),
            "cuCtxSetCurrent 0".into(),
            format!("cuIpcOpenMemHandle_v2 {OUT} {handle} 1"),
        ];
        let answers =
            (of_owner.map(|it| owner.try_call(&it).err()), of_guest.map(|it| guest.try_call(&it).err()));
        [guest, owner].into_iter().for_each(|caller| _ = caller.finish().assert_clean());
        answers
    };
    assert_eq!(play(stage.owners(), stage.fixed("guest", 0)), play(stage.outsider(), stage.outsider()));
}

#[test]
fn a_handle_ends_with_its_allocation_although_the_address_is_used_again() {
    not_on_gpu!();
    let stage = Stage::new(Mode::Heard);
    let (mut owner, at, handle, mut guest) = pair(&stage);
    owner.free(at);
    let again = owner.alloc(BLOCK);
    assert_ne!(owner.export(again), handle);
    assert_eq!([guest.import(&handle), guest.import(&handle)], [Err(INVALID_HANDLE); 2]);
    guest.finish().assert_one_warning(&[&format!("process {}", owner.pid()), "freed"]);
    owner.leave();
}

#[test]
fn a_handle_with_another_token_opens_nothing() {
    not_on_gpu!();
    let stage = Stage::new(Mode::Heard);
    let (owner, _, handle, mut guest) = pair(&stage);
    let mut words: Vec<_> = handle.split(',').collect();
    words[4] = "1";
    assert_eq!(guest.import(&words.join(",")), Err(INVALID_HANDLE));
    let opened = guest.import(&handle).unwrap();
    guest.assert_marked(opened, BLOCK, 1);
    owner.leave();
}

#[test]
fn an_import_outlives_its_exporter_whose_child_does_not_answer_for_it() {
    not_on_gpu!();
    let stage = Stage::new(Mode::Heard);
    let (mut owner, _, handle, mut guest) = pair(&stage);
    let (opened, idler) = (guest.import(&handle).unwrap(), owner.child.ask("fork-idler").parse().unwrap());
    let mut late = stage.open(&stage.fixed("late", 0));
    owner.child.signal(libc::SIGKILL);
    wait_for("the owner's end", || owner.child.has_exited(), |&has| has);
    let answer = late.import(&handle);
    // SAFETY: the idler is a process of this test's, and never ends by itself.
    unsafe { libc::kill(idler, libc::SIGKILL) };
    assert_eq!(answer, Err(INVALID_HANDLE));
    late.finish().assert_one_warning(&["has ended"]);
    guest.assert_marked(opened, BLOCK, 1);
    guest.finish().assert_clean();
}

#[test]
fn nobody_waits_for_ever_for_a_stopped_exporter() {
    not_on_gpu!();
    let stage = Stage::new(Mode::Heard);
    let (owner, _, handle, mut guest) = pair(&stage);
    owner.child.signal(libc::SIGSTOP);
    owner.child.wait_until_still();
    let answer = guest.import(&handle);
    owner.child.signal(libc::SIGCONT);
    assert_eq!(answer, Err(MAP_FAILED));
    let opened = guest.import(&handle).unwrap();
    guest.assert_marked(opened, BLOCK, 1);
    guest.finish().assert_one_warning(&["not answered"]);
    owner.leave();
}

#[test]
fn a_failed_export_of_a_piece_leaves_nothing_behind() {
    not_on_gpu!();
    let stage = Stage::new(Mode::Heard);
    let mut owner = stage.loaded(&stage.owners().env("STANDIN_CUDA_FAIL", "cuMemExport"), BLOCK);
    let (at, mut guest) = (owner.alloc(BLOCK), stage.loaded(&stage.fixed("guest", 0), BLOCK));
    let (handle, before) = (owner.export(at), guest.descriptors());
    assert_eq!(guest.import(&handle), Err(MAP_FAILED));
    assert_eq!(guest.descriptors(), before);
    guest.end().assert_one_warning(&["its driver"]);
    owner.leave();
}

#[test]
fn a_close_waits_for_the_work_that_uses_the_memory() {
    not_on_gpu!();
    let stage = Stage::new(Mode::Heard);
    let (mut owner, at, handle, mut guest) = pair(&stage);
    let (opened, stream) = (guest.import(&handle).unwrap(), guest.new_stream());
    guest.spin(stream, opened);
    guest.detach(&format!("cuIpcCloseMemHandle {opened}"));
    std::thread::sleep(WHILE);
    guest.hazard("raise");
    assert_eq!(guest.collect(), Ok(vec![]));
    assert_eq!(owner.word(at), 1);
    guest.call("cuCtxSynchronize");
    guest.finish().assert_clean();
    owner.leave();
}

#[test]
fn an_import_ends_with_its_context_or_with_the_capture_in_which_it_was_closed() {
    not_on_gpu!();
    let stage = Stage::new(Mode::Heard);
    let mut watcher = stage.open(&stage.outsider());
    for is_captured in [false, true] {
        let (mut owner, at, handle, mut guest) = pair(&stage);
        let (opened, stream) = (guest.import(&handle).unwrap(), guest.new_stream());
        owner.free(at);
        let with_block = watcher.info().0;
        if is_captured {
            guest.call(&format!("cuStreamBeginCapture_v2 {stream} {RELAXED}"));
            assert_eq!(guest.close(opened), Ok(()));
            guest.call(&format!("cuStreamEndCapture {stream} {OUT}"));
        } else {
            guest.call("cuDevicePrimaryCtxReset_v2 0");
            guest.enter(0);
        }
        wait_free(&mut watcher, with_block + BLOCK);
        assert_eq!(guest.close(opened), Err(INVALID_VALUE));
        guest.finish().assert_clean();
        owner.leave();
    }
}

#[test]
fn a_guest_closes_while_it_is_out() {
    not_on_gpu!();
    let stage = Stage::new(Mode::Heard);
    let (mut exporter, mut guest) = (stage.open(&stage.swapping("exporter", 0)), stage.owner());
    let at = exporter.alloc(BLOCK);
    let opened = guest.import(&exporter.export(at)).unwrap();
    guest.go_out(BLOCK);
    assert_eq!((guest.close(opened), guest.away()), (Ok(()), BLOCK));
    guest.come_back();
    guest.leave();
}

#[test]
fn a_kernel_on_another_device_uses_an_import() {
    not_on_gpu!();
    let stage = Stage::new(Mode::Heard);
    for opens_there in [false, true] {
        let (mut owner, at, handle, mut guest) = pair(&stage);
        let first = guest.context();
        guest.enter(opens_there.into());
        let opened = guest.import(&handle).unwrap();
        if !opens_there {
            guest.enter(1);
            guest.call(&format!("cuCtxEnablePeerAccess {first} 0"));
        }
        owner.set_word(at, 1);
        guest.multiply(0, opened);
        guest.call("cuCtxSynchronize");
        assert_eq!(owner.word(at), FACTOR);
        guest.finish().assert_clean();
        owner.leave();
    }
}
