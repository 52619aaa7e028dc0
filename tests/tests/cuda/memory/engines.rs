//! What Ollama and vLLM do to a card as they start, load and end, under the flags of their recipes.

use xsched_tests::Child;

use super::caller::Caller;
use super::stage::{CAPACITY, Stage};
use super::{GIB, MIB, OUT_OF_MEMORY};

in_each_mode! {
    discovery_children_see_the_limit_and_leave_the_reserve_whole,
    discovery_beside_a_runner_sees_what_that_leaves,
    a_killed_runners_room_is_kept_for_the_next,
    a_runner_that_outlives_its_server_keeps_the_reserve,
    an_engine_core_measures_only_itself_under_a_reserve,
    without_the_reserve_a_neighbour_spoils_that_measurement,
}

const SIZE: usize = 2 * GIB;
const RECIPE: &str = "--memory 2g --reserve 2g";

/// The process that `xsched run` starts. Like both engines' servers, it leaves the device to its children.
struct Server<'a> {
    stage: &'a Stage,
    child: Child,
    variables: String,
}

impl<'a> Server<'a> {
    fn start(stage: &'a Stage, flags: &str) -> Self {
        let script = "env | grep ^XSCHED_ | paste -s; read -r end";
        let mut child =
            stage.xsched(&format!("run --name engine -p 10 {flags} -- sh -c")).arg(script).spawn();
        Self { stage, variables: child.line(), child }
    }

    /// A process with the server's variables and none of its descriptors, as Python's `spawn` makes one.
    fn spawn(&self) -> Caller<'a> {
        let variables = self.variables.split('\t').filter_map(|variable| variable.split_once('='));
        self.stage
            .start(&variables.fold(self.stage.plain(), |program, (name, value)| program.env(name, value)))
    }

    fn open(&self) -> Caller<'a> {
        let mut caller = self.spawn();
        caller.enter(0);
        caller
    }
}

/// What a neighbour could hold in all, of the device of its context.
fn room_of(neighbour: &mut Caller) -> usize {
    neighbour.held_of(neighbour.device) + neighbour.info().0
}

/// Before 0.30 Ollama's children ask NVML, and from then on they make a context on each device. Both are killed.
fn discovery_children_see_the_limit_and_leave_the_reserve_whole(stage: &Stage) {
    let server = Server::start(stage, RECIPE);
    let mut by_nvml = server.spawn();
    assert_eq!(by_nvml.nvml(0).map(|card| (card.free, card.total)), [(SIZE, SIZE); 2]);
    by_nvml.child.kill();
    let mut by_context = server.spawn();
    for device in 0..2 {
        by_context.enter(device);
        assert_eq!(by_context.info(), (SIZE - by_context.held_of(device), SIZE));
    }
    by_context.child.kill();
    assert!(stage.domain.members().is_empty());

    let mut training = stage.start(&stage.plain());
    for device in 0..2 {
        training.enter(device);
        assert_eq!(room_of(&mut training), CAPACITY - SIZE, "of device {device}");
    }
}

/// Ollama decides by that whether a second model fits, and after an unload asks until the memory is back.
fn discovery_beside_a_runner_sees_what_that_leaves(stage: &Stage) {
    let server = Server::start(stage, RECIPE);
    let mut runner = server.open();
    runner.alloc(GIB);
    for _ in 0..3 {
        let mut discovery = server.open();
        assert_eq!(discovery.info().0, SIZE - runner.held() - discovery.held());
        discovery.child.kill();
    }
    runner.alloc(SIZE - runner.held());
    assert_eq!(server.spawn().nvml(0)[0].free, 0);
    runner.child.kill();
    assert_eq!(server.spawn().nvml(0)[0].free, SIZE);
}

/// Ollama unloads a model with `SIGKILL`.
fn a_killed_runners_room_is_kept_for_the_next(stage: &Stage) {
    let server = Server::start(stage, RECIPE);
    let mut training = stage.open(&stage.of_job("training"));
    let taken = training.info().0;
    training.alloc(taken);
    for priority in [10, 11, 12] {
        let mut runner = server.open();
        let model = runner.alloc(SIZE - runner.held());
        runner.call(&format!("cuMemsetD8Async {model} 1 64 0"));
        let unit = stage.domain.wait_for(runner.pid(), "at work", |unit| unit.commands > 0);
        assert_eq!(unit.priority, priority);
        runner.child.kill();
        assert_eq!(training.try_alloc(2 * MIB), Err(OUT_OF_MEMORY));
        stage.xsched(&format!("set engine -p {}", priority + 1)).run().assert_success();
    }
    server.child.kill();
    training.alloc(SIZE);
}

fn a_runner_that_outlives_its_server_keeps_the_reserve(stage: &Stage) {
    let server = Server::start(stage, RECIPE);
    let (mut runner, mut training) = (server.open(), stage.open(&stage.plain()));
    runner.alloc(256 * MIB);
    server.child.kill();
    assert_eq!(room_of(&mut training), CAPACITY - SIZE);
    runner.finish().assert_clean();
    assert_eq!(room_of(&mut training), CAPACITY);
}

const WEIGHTS: usize = 256 * MIB;

/// vLLM takes the fall in free memory over its start for its own need. Meanwhile a neighbour takes all that it
/// can. Returns the core and that fall.
fn profile<'a>(server: &Server<'a>, neighbour: &mut Caller) -> (Caller<'a>, usize) {
    let mut core = server.open();
    let (before, total) = core.info();
    assert_eq!((before, total), (SIZE - core.held(), SIZE));
    core.alloc(WEIGHTS);
    let taken = neighbour.info().0;
    neighbour.alloc(taken);
    let fall = before - core.info().0;
    (core, fall)
}

fn an_engine_core_measures_only_itself_under_a_reserve(stage: &Stage) {
    let server = Server::start(stage, RECIPE);
    let mut training = stage.open(&stage.plain());
    let (mut core, fall) = profile(&server, &mut training);
    assert_eq!(fall, WEIGHTS);
    let free = core.info().0;
    training.finish().assert_clean();
    assert_eq!(core.info().0, free, "vLLM refuses to start if free memory grows");
    core.alloc(SIZE / 100 * 92 - fall);
    core.finish().assert_clean();
}

fn without_the_reserve_a_neighbour_spoils_that_measurement(stage: &Stage) {
    let server = Server::start(stage, "--memory 2g");
    let mut training = stage.open(&stage.plain());
    let (core, fall) = profile(&server, &mut training);
    assert_eq!(fall, SIZE - core.held() + WEIGHTS);
}
