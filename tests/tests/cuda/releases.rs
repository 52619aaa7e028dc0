//! Level 3 on other releases of the kernel driver. The rig fails a test in which a layout is used on the wrong one.

use sched_core::model::Slice::Short;
use xsched_tests::Program;

use crate::client::leave_all;
use crate::levels::with_flaws;
use crate::rig::{Rig, URGENT, side_by_side};

fn client(rig: &Rig, (version, flaws): (&str, &str)) -> Program {
    with_flaws(flaws)(rig.client(0)).env("STANDIN_CUDA_RELEASE", version)
}

#[test]
fn a_release_that_is_checked_or_confirmed_has_level_3() {
    not_on_gpu!();
    side_by_side(
        [("535.54.03", ""), ("595.45.04", ""), ("610.12", ""), ("580.95.05", "no-release")],
        |driver| {
            let rig = Rig::new(3);
            let [urgent, mut lower] = rig.join([rig.client(URGENT), client(&rig, driver)]);
            lower.wait_slice(Short);
            lower.assert_is_interrupted("");
            leave_all([urgent, lower]);
        },
    );
}

#[test]
fn a_release_with_other_layouts_has_level_2_from_the_start() {
    not_on_gpu!();
    let cases = [
        (("525.147.05", ""), "needs release 535"),
        (("530.41.03", ""), "needs release 535"),
        (("540.3.0", "other-layout"), "starting channels returned"),
        (("610.12", "other-layout"), "starting channels returned"),
        (("610.12", "other-layout,no-release"), "starting channels returned"),
    ];
    side_by_side(cases, |(driver, why)| {
        let rig = Rig::new(3);
        let [mut lower] = rig.join([client(&rig, driver)]);
        assert_eq!(lower.unit().level, 2);
        let [mut holder] = rig.join([rig.holder()]);
        lower.prepare("kernel steps=4");
        holder.spin();
        lower.go();
        lower.wait_held();
        lower.assert_ran_nothing("held work");
        holder.stop_spinning();
        lower.leave_warned(2, why);
    });
}

#[test]
fn a_limit_of_2_silences_the_warning() {
    not_on_gpu!();
    let rig = Rig::new(2);
    leave_all(rig.join([client(&rig, ("525.147.05", ""))]));
}
