//! Level 3, where the hardware preempts running kernels. Only NVIDIA's OpenCL has it.

use sched_core::Observed;
use sched_core::model::Slice;
use xsched_tests::opencl::{Client, client};
use xsched_tests::{Domain, gpu_turn, on_gpu, skip};

use crate::URGENT;

#[track_caller]
fn wait_for_slice(domain: &Domain, client: &Client, slice: Slice) {
    domain
        .wait_for(client.pid(), &format!("on the {slice:?} slice"), |unit| unit.slice == slice && !unit.held);
}

#[test]
fn slices_follow_who_is_present() {
    if !on_gpu() {
        skip!("needs an NVIDIA GPU");
    }
    let (_turn, domain) = (gpu_turn(), Domain::new());
    let mut low = Client::busy(&client(&domain));
    wait_for_slice(&domain, &low, Slice::Stock);
    let mut urgent = Client::pulsing(&client(&domain).priority(URGENT));
    wait_for_slice(&domain, &urgent, Slice::Long);
    wait_for_slice(&domain, &low, Slice::Short);
    low.request("round");
    urgent.request("round");
    assert_eq!(urgent.finish(&domain).level, 3);
    wait_for_slice(&domain, &low, Slice::Stock);
    low.request("round");
    assert_eq!(low.finish(&domain).level, 3);
}

#[test]
fn two_lower_programs_take_turns_and_outlive_each_other() {
    if !on_gpu() {
        skip!("needs an NVIDIA GPU");
    }
    let (_turn, domain) = (gpu_turn(), Domain::new());
    let urgent = Client::pulsing(&client(&domain).priority(URGENT));
    let [mut first, mut second] = [(); 2].map(|()| Client::busy(&client(&domain)));
    for holder in [first.pid(), second.pid()] {
        let is_right = |unit: &Observed| unit.pid == urgent.pid() || unit.held == (unit.pid != holder);
        domain.wait_for_units(&format!("pid {holder} has the turn"), |units| units.iter().all(is_right));
    }
    first.signal(libc::SIGSTOP);
    second.request("round").request("round");
    first.signal(libc::SIGCONT);
    first.request("round");
    domain.wait_until_held(second.pid());
    second.into_child().kill();
    first.request("round");
    let report = first.finish(&domain);
    assert!(report.level == 3 && report.holds > 0, "{report:?}");
    urgent.finish(&domain);
}
