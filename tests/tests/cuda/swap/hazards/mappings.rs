//! Memory that the program maps itself: its handles, addresses and rights outlive a move.

use super::*;

in_each_mode! {
    a_handle_that_is_mapped_twice_stays_one_memory,
    an_unmapped_handle_keeps_its_contents,
    many_mappings_end_with_one_call,
    rights_are_kept,
    a_retained_handle_is_the_first_one,
    handles_stay_apart_although_the_drivers_are_given_out_again,
    a_mapping_is_made_while_its_memory_is_away,
    a_mapping_outlives_its_context,
}

fn a_handle_that_is_mapped_twice_stays_one_memory(stage: &Stage) {
    let mut owner = stage.owner();
    let handle = owner.try_create(BLOCK).unwrap();
    let [first, second] = [(); 2].map(|()| owner.map_open(handle));
    owner.call(&format!("cuMemRelease {handle}"));
    owner.mark(first, BLOCK, 1);
    owner.round_trip(2 * BLOCK);
    owner.assert_marked(second, BLOCK, 1);
    owner.mark(second, BLOCK, 2);
    owner.assert_marked(first, BLOCK, 2);
    owner.go_out(2 * BLOCK);
    owner.call(&format!("cuMemUnmap {first} {BLOCK}"));
    owner.call(&format!("cuMemAddressFree {first} {BLOCK}"));
    owner.come_back();
    owner.assert_marked(second, BLOCK, 2);
    owner.call(&format!("cuMemUnmap {second} {BLOCK}"));
    owner.round_trip(BLOCK);
    owner.leave();
}

fn an_unmapped_handle_keeps_its_contents(stage: &Stage) {
    let mut owner = stage.owner();
    let [used, _never_mapped] = [(); 2].map(|()| owner.try_create(BLOCK).unwrap());
    let at = owner.map_open(used);
    owner.mark(at, BLOCK, 1);
    owner.call(&format!("cuMemUnmap {at} {BLOCK}"));
    owner.round_trip(3 * BLOCK);
    assert_eq!(owner.try_call(&format!("cuMemcpyDtoH_v2 {OUT} {at} 4")), Err(INVALID_VALUE));
    let at = owner.map_open(used);
    owner.assert_marked(at, BLOCK, 1);
    owner.leave();
}

fn many_mappings_end_with_one_call(stage: &Stage) {
    let mut owner = stage.owner();
    let handles = [(); 6].map(|()| owner.try_create(PAGE).unwrap());
    let at = owner.map(&handles, PAGE);
    handles.iter().for_each(|handle| _ = owner.call(&format!("cuMemRelease {handle}")));
    owner.allow(at, 6 * PAGE, 0, READ_WRITE);
    owner.mark(at, 6 * PAGE, 1);
    owner.round_trip(BLOCK + 6 * PAGE);
    owner.call(&format!("cuMemUnmap {} {}", at + 4 * PAGE, 2 * PAGE));
    owner.go_out(BLOCK + 4 * PAGE);
    // Neither ends where a mapping does, and the addresses are in use.
    for bytes in [PAGE / 2, 5 * PAGE] {
        assert_eq!(owner.try_call(&format!("cuMemUnmap {at} {bytes}")), Err(INVALID_VALUE));
    }
    assert_eq!(owner.try_call(&format!("cuMemAddressFree {at} {}", 6 * PAGE)), Err(INVALID_VALUE));
    owner.call(&format!("cuMemUnmap {} {}", at + 2 * PAGE, 2 * PAGE));
    owner.wait_away(BLOCK + 2 * PAGE);
    owner.come_back();
    owner.assert_marked(at, 2 * PAGE, 1);
    owner.leave();
}

fn rights_are_kept(stage: &Stage) {
    let mut owner = stage.owner();
    let all = [[READ, 0], [0, 0], [0, READ_WRITE], [READ_WRITE, READ]];
    let places = all.map(|rights| {
        let handle = owner.try_create(BLOCK).unwrap();
        let at = owner.map_open(handle);
        owner.mark(at, BLOCK, rights[0] + 4 * rights[1]);
        (0..2).for_each(|device| owner.allow(at, BLOCK, device, rights[device]));
        at
    });
    owner.round_trip(5 * BLOCK);
    for (at, rights) in places.into_iter().zip(all) {
        assert_eq!([0, 1].map(|device| owner.rights(at, device)), rights);
        owner.allow(at, BLOCK, 0, READ);
        owner.assert_marked(at, BLOCK, rights[0] + 4 * rights[1]);
    }
    owner.leave();
}

fn a_retained_handle_is_the_first_one(stage: &Stage) {
    let mut owner = stage.owner();
    let handle = owner.try_create(BLOCK).unwrap();
    let at = owner.map_open(handle);
    owner.mark(at, BLOCK, 1);
    let describe = format!("cuMemGetAllocationPropertiesFromHandle [0,0,0,0] {handle}");
    let description = owner.call(&describe);
    owner.call(&format!("cuMemRelease {handle}"));
    owner.round_trip(2 * BLOCK);
    assert_eq!(owner.get(&format!("cuMemRetainAllocationHandle {OUT} {}", at + PAGE)), handle);
    owner.call(&format!("cuMemUnmap {at} {BLOCK}"));
    owner.round_trip(2 * BLOCK);
    assert_eq!(owner.call(&describe), description);
    let at = owner.map_open(handle);
    owner.call(&format!("cuMemRelease {handle}"));
    assert_eq!(owner.try_call(&format!("cuMemRelease {handle}")), Err(INVALID_VALUE));
    owner.assert_marked(at, BLOCK, 1);
    owner.leave();
}

fn handles_stay_apart_although_the_drivers_are_given_out_again(stage: &Stage) {
    let mut owner = stage.owner();
    let mut handles = Vec::new();
    for count in 1..=4 {
        let handle = owner.try_create(BLOCK).unwrap();
        assert!(!handles.contains(&handle));
        let at = owner.map_open(handle);
        owner.mark(at, BLOCK, handle % 251);
        owner.call(&format!("cuMemUnmap {at} {BLOCK}"));
        handles.push(handle);
        // The host's memory never moves.
        let on_host = owner.get(&format!("cuMemCreate {OUT} {PAGE} [1,3,0,0] 0"));
        owner.round_trip((1 + count) * BLOCK);
        owner.call(&format!("cuMemRelease {on_host}"));
    }
    for handle in handles {
        let at = owner.map_open(handle);
        owner.assert_marked(at, BLOCK, handle % 251);
    }
    owner.leave();
}

fn a_mapping_is_made_while_its_memory_is_away(stage: &Stage) {
    let mut owner = stage.owner();
    let handle = owner.try_create(BLOCK).unwrap();
    let first = owner.map_open(handle);
    owner.mark(first, BLOCK, 1);
    let second = owner.get(&format!("cuMemAddressReserve {OUT} {BLOCK} 0 0 0"));
    for call in [
        format!("cuMemMap {second} {BLOCK} 0 {handle} 0"),
        format!("cuMemSetAccess {second} {BLOCK} [{},{READ}] 1", location(0)),
        format!("cuMemGetAccess {OUT} [{}] {second}", location(0)),
        format!("cuMemRetainAllocationHandle {OUT} {first}"),
        format!("cuMemGetAddressRange_v2 {OUT} {OUT} {first}"),
        format!("cuPointerGetAttribute {OUT} 2 {first}"),
    ] {
        owner.go_out(2 * BLOCK);
        owner.detach(&call);
        std::thread::sleep(WHILE);
        owner.come_back();
        assert!(owner.collect().is_ok(), "{call}");
    }
    assert_eq!(owner.rights(second, 0), READ);
    owner.assert_marked(second, BLOCK, 1);
    owner.leave();
}

fn a_mapping_outlives_its_context(stage: &Stage) {
    let mut owner = stage.model(&stage.owners());
    let handle = owner.try_create(BLOCK).unwrap();
    let at = owner.map_open(handle);
    owner.mark(at, BLOCK, 1);
    owner.go_out(BLOCK);
    owner.call("cuDevicePrimaryCtxReset_v2 0");
    stage.command(&format!("resume {JOB}"));
    owner.enter(0);
    owner.assert_marked(at, BLOCK, 1);
    owner.round_trip(BLOCK);
    owner.assert_marked(at, BLOCK, 1);
    owner.leave();
}
