//! The grace on every back end.

use xsched_tests::{Api, Peer, Program, Rig, compile_c, library, on_gpu, skip};

use crate::pause;

const HANDLER: &str = "
#include <signal.h>
static void live_on(int number) { (void)number; }
__attribute__((constructor)) static void take(void) { signal(SIGTERM, live_on); }
";

fn saves(api: Api, level: u8) {
    if on_gpu() && api != Api::Cuda {
        skip!("only CUDA runs on the GPU");
    }
    let rig = Rig::new(api, level);
    let handler = compile_c(rig.domain.scratch(), "handler.so", HANDLER, &[]);
    let job = |priority| -> Program { rig.program(priority).preloads([library(), handler.clone()]) };
    let save = |mut peer: Peer| {
        peer.send("fill, kernels 6 100, check");
        peer.wait_held();
        peer.signal(libc::SIGTERM);
        assert!(peer.leave().holds > 0);
    };

    let [paused] = rig.join([job(0)]);
    pause(&rig.domain, paused.pid());
    save(paused);

    save(rig.start(&job(-256)));

    let [mut server, starved] = rig.join([rig.program(10), job(0)]);
    server.occupy();
    save(starved);
    server.advance(2);
    server.leave();
}

macro_rules! tests {
    ($($name:ident: $api:ident $level:literal,)*) => {$(
        #[test]
        fn $name() {
            saves(Api::$api, $level);
        }
    )*};
}

tests! {
    cuda: Cuda 2,
    opencl: OpenCl 2,
    hip_level_1: Hip 1,
    hip_level_2: Hip 2,
    ascend: Ascend 1,
    levelzero_level_1: LevelZero 1,
    levelzero_level_2: LevelZero 2,
    levelzero_immediate: LevelZeroImmediate 2,
}
