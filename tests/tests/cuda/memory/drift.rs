//! Whatever a program does, its accounts are what the stand-in's books say.

use std::{array, env, mem};

use fastrand::Rng;
use standin_device::machine::GPUS;
use xsched_tests::Program;

use super::caller::{Caller, OUT};
use super::kinds::{FLOATS, on_device};
use super::stage::{Mode, Stage};
use super::{MIB, OUT_OF_MEMORY};

const STEPS: usize = 700;
/// Both are soon reached.
const CAPACITY: usize = 768 * MIB;
const LIMIT: usize = 512 * MIB;
/// The size of all physical memory, so that any can be mapped beside any other.
const PHYSICAL: usize = 6 * MIB;

in_each_mode! {
    accounts_follow_the_books_and_all_answers_are_as_unloaded,
    accounts_follow_the_books_under_a_limit,
}

/// `XSCHED_TEST_SEEDS` gives their number.
fn seeds() -> std::ops::Range<u64> {
    0..env::var("XSCHED_TEST_SEEDS").map_or(3, |count| count.parse().expect("XSCHED_TEST_SEEDS is a number"))
}

struct Context {
    handle: usize,
    device: usize,
    is_primary: bool,
}

/// A program that acts at random, and what it has.
struct Walk<'a> {
    caller: Caller<'a>,
    mode: Mode,
    rng: Rng,
    contexts: Vec<Context>,
    /// Each with the context that it ends with, or zero.
    pointers: Vec<(usize, usize)>,
    /// Each with its context, and the function that destroys it.
    arrays: Vec<(usize, usize, &'static str)>,
    pools: Vec<usize>,
    graphs: Vec<usize>,
    /// One for each release that is due.
    handles: Vec<usize>,
    /// Each with its length.
    mappings: Vec<(usize, usize)>,
}

fn remove_any<T>(rng: &mut Rng, all: &mut Vec<T>) -> Option<T> {
    (!all.is_empty()).then(|| all.swap_remove(rng.usize(..all.len())))
}

impl<'a> Walk<'a> {
    fn new(stage: &'a Stage, program: &Program, seed: u64) -> Self {
        let mut caller = stage.start(&program.clone().env("STANDIN_MEMORY", CAPACITY.to_string()));
        caller.call("cuInit 0");
        let (contexts, pointers, arrays, pools, graphs, handles, mappings) = Default::default();
        Self {
            caller,
            mode: stage.mode,
            rng: Rng::with_seed(seed),
            contexts,
            pointers,
            arrays,
            pools,
            graphs,
            handles,
            mappings,
        }
    }

    fn step(&mut self) {
        self.caller.is_aside = false;
        self.caller.route = ["dlsym", "proc2"][self.rng.usize(..2)];
        if self.contexts.is_empty() || self.rng.u8(..40) == 0 {
            return self.open_context();
        }
        let index = self.rng.usize(..self.contexts.len());
        let Context { handle, device, .. } = self.contexts[index];
        self.caller.call(&format!("cuCtxSetCurrent {handle}"));
        (self.caller.device, self.caller.is_aside) = (device, self.rng.bool());
        match self.rng.u8(..100) {
            0..2 => self.end_context(index),
            2..27 => self.allocate(handle),
            27..37 => self.create_array(handle),
            37..57 => self.free(),
            57..75 => self.use_pools(),
            75..82 => self.use_graphs(),
            82..96 => self.use_mappings(),
            _ => self.make_mistake(),
        }
    }

    fn size(&mut self) -> usize {
        let most = [1000, MIB, 8 * MIB, 100 * MIB, 300 * MIB][self.rng.usize(..5)];
        self.rng.usize(1..most)
    }

    /// What a call makes, unless there is no memory for it.
    #[track_caller]
    fn make(&mut self, call: &str) -> Option<Vec<usize>> {
        self.caller.try_call(call).inspect_err(|status| assert_eq!(*status, OUT_OF_MEMORY, "{call}")).ok()
    }

    fn open_context(&mut self) {
        let device = self.rng.usize(..GPUS);
        let has_primary = self.contexts.iter().any(|it| it.is_primary && it.device == device);
        let call = match has_primary {
            false => format!("cuDevicePrimaryCtxRetain {OUT} {device}"),
            true => format!("cuCtxCreate_v3 {OUT} 0 0 0 {device}"),
        };
        let made =
            self.make(&call).map(|words| Context { handle: words[0], device, is_primary: !has_primary });
        self.contexts.extend(made);
    }

    fn end_context(&mut self, index: usize) {
        let Context { handle, device, is_primary } = self.contexts.swap_remove(index);
        let call = match (is_primary, self.rng.bool()) {
            // It stays retained, so a later release need not end it.
            (true, true) => format!("cuDevicePrimaryCtxReset_v2 {device}"),
            (true, false) => format!("cuDevicePrimaryCtxRelease_v2 {device}"),
            (false, _) => format!("cuCtxDestroy_v2 {handle}"),
        };
        self.caller.call(&call);
        self.caller.is_aside = false;
        if is_primary && self.caller.call(&format!("cuDevicePrimaryCtxGetState {device} {OUT} {OUT}"))[1] != 0
        {
            return self.contexts.push(Context { handle, device, is_primary });
        }
        self.pointers.retain(|(_, context)| *context != handle);
        self.arrays.retain(|(_, context, _)| *context != handle);
    }

    fn allocate(&mut self, context: usize) {
        let bytes = self.size();
        let call = match self.rng.u8(..4) {
            0 => format!("cuMemAllocPitch_v2 {OUT} {OUT} {} {} 4", 1 + bytes / 100, self.rng.usize(1..100)),
            1 => format!("cuMemAllocManaged {OUT} {bytes} 1"),
            _ => format!("cuMemAlloc_v2 {OUT} {bytes}"),
        };
        let made = self.make(&call);
        self.pointers.extend(made.map(|words| (words[0], context)));
    }

    fn create_array(&mut self, context: usize) {
        let (width, height, depth) = (self.rng.usize(1..1500), self.rng.usize(1..700), self.rng.usize(..9));
        let format = [FLOATS, 0x01 | 2 << 32, 0x10 | 4 << 32][self.rng.usize(..3)];
        let (shape, levels) = (format!("[{width},{height},{depth},{format},0]"), self.rng.u8(1..14));
        let (call, destroy) = match self.rng.u8(..3) {
            0 => (format!("cuArrayCreate_v2 {OUT} [{width},{},{format}]", height * depth), "cuArrayDestroy"),
            1 => (format!("cuArray3DCreate_v2 {OUT} {shape}"), "cuArrayDestroy"),
            _ => (format!("cuMipmappedArrayCreate {OUT} {shape} {levels}"), "cuMipmappedArrayDestroy"),
        };
        let made = self.make(&call);
        self.arrays.extend(made.map(|words| (words[0], context, destroy)));
    }

    /// Either free takes a pointer of any kind, and in any context.
    fn free(&mut self) {
        let call = match self.rng.u8(..4) {
            0 => remove_any(&mut self.rng, &mut self.arrays)
                .map(|(array, _, destroy)| format!("{destroy} {array}")),
            1 => {
                remove_any(&mut self.rng, &mut self.pointers).map(|(at, _)| format!("cuMemFreeAsync {at} 0"))
            }
            _ => remove_any(&mut self.rng, &mut self.pointers).map(|(at, _)| format!("cuMemFree_v2 {at}")),
        };
        call.inspect(|call| _ = self.caller.call(call));
    }

    fn use_pools(&mut self) {
        let (bytes, device) = (self.size(), self.rng.usize(..GPUS));
        let pool = match self.rng.choice(&self.pools).filter(|_| self.rng.bool()) {
            Some(&own) => own,
            None => self.caller.get(&format!("cuDeviceGetDefaultMemPool {OUT} {device}")),
        };
        match self.rng.u8(..12) {
            choice @ 0..6 => {
                let made = self.make(&match choice {
                    0 => format!("cuMemAllocAsync_ptsz {OUT} {bytes} 0"),
                    1 | 2 => format!("cuMemAllocAsync {OUT} {bytes} 0"),
                    _ => format!("cuMemAllocFromPoolAsync {OUT} {bytes} {pool} 0"),
                });
                self.pointers.extend(made.map(|words| (words[0], 0)));
            }
            6 => self.pools.push(self.caller.get(&format!("cuMemPoolCreate {OUT} {}", on_device(device)))),
            7 => self.destroy_pool(),
            8 => _ = self.caller.call(&format!("cuMemPoolTrimTo {pool} {bytes}")),
            9 => _ = self.caller.call(&format!("cuMemPoolSetAttribute {pool} 4 [{bytes}]")),
            // It fails for a pool of the other device.
            10 => _ = self.caller.try_call(&format!("cuDeviceSetMemPool {device} {pool}")),
            _ => self.wait(),
        }
    }

    /// Where memory is unheard, what is left of a destroyed pool counts without its rounding. So there only an empty one is.
    fn destroy_pool(&mut self) {
        const USED: u32 = 7;
        if let Some(pool) = remove_any(&mut self.rng, &mut self.pools) {
            if self.mode == Mode::Heard
                || self.caller.get(&format!("cuMemPoolGetAttribute {pool} {USED} {OUT}")) == 0
            {
                self.caller.call(&format!("cuMemPoolDestroy {pool}"));
            } else {
                self.pools.push(pool);
            }
        }
    }

    fn wait(&mut self) {
        match self.rng.u8(..3) {
            0 => self.caller.call("cuCtxSynchronize"),
            1 => self.caller.call("cuStreamSynchronize 0"),
            _ => {
                let event = self.caller.get(&format!("cuEventCreate {OUT} 0"));
                self.caller.call(&format!("cuEventRecord {event} 0"));
                self.caller.call(&format!("cuEventSynchronize {event}"))
            }
        };
    }

    fn use_graphs(&mut self) {
        let (bytes, frees) = (self.size(), self.rng.bool());
        match (self.rng.u8(..4), self.rng.choice(&self.graphs).copied()) {
            (0, _) => _ = self.caller.call(&format!("cuDeviceGraphMemTrim {}", self.rng.usize(..GPUS))),
            (1, Some(graph)) => _ = self.make(&format!("cuGraphUpload {graph} 0")),
            (2, Some(graph)) => _ = self.make(&format!("cuGraphLaunch {graph} 0")),
            _ => match self.caller.capture(bytes, frees) {
                Ok((graph, _)) if frees => self.graphs.push(graph),
                Ok((graph, at)) => {
                    let launched = self.make(&format!("cuGraphLaunch {graph} 0"));
                    self.pointers.extend(launched.map(|_| (at, 0)));
                }
                Err(status) => assert_eq!(status, OUT_OF_MEMORY),
            },
        }
    }

    fn use_mappings(&mut self) {
        match self.rng.u8(..8) {
            0..2 => {
                let device = self.rng.usize(..GPUS);
                let made = self.make(&format!("cuMemCreate {OUT} {PHYSICAL} {} 0", on_device(device)));
                self.handles.extend(made.map(|words| words[0]));
            }
            2 | 3 if !self.handles.is_empty() => {
                let count = self.rng.usize(1..4);
                let handles: Vec<_> =
                    (0..count).map(|_| self.handles[self.rng.usize(..self.handles.len())]).collect();
                self.mappings.push((self.caller.map(&handles, PHYSICAL), count * PHYSICAL));
            }
            4 => {
                if let Some(&(at, bytes)) = self.rng.choice(&self.mappings) {
                    let within = at + self.rng.usize(..bytes);
                    self.handles
                        .push(self.caller.get(&format!("cuMemRetainAllocationHandle {OUT} {within}")));
                }
            }
            5 => {
                if let Some((at, bytes)) = remove_any(&mut self.rng, &mut self.mappings) {
                    let ended = PHYSICAL * self.rng.usize(1..=bytes / PHYSICAL);
                    self.caller.call(&format!("cuMemUnmap {at} {ended}"));
                    self.mappings.extend((ended < bytes).then_some((at + ended, bytes - ended)));
                }
            }
            _ => {
                let handle = remove_any(&mut self.rng, &mut self.handles);
                handle.inspect(|handle| _ = self.caller.call(&format!("cuMemRelease {handle}")));
            }
        }
    }

    fn make_mistake(&mut self) {
        let at = self.rng.choice(&self.pointers).map_or(4096, |(at, _)| *at);
        let (mapped, length) = self.rng.choice(&self.mappings).copied().unwrap_or((4096, PHYSICAL));
        let handle = self.rng.choice(&self.handles).copied().unwrap_or(4096);
        let mistakes = [
            format!("cuMemFree_v2 {}", at + 1),
            format!("cuMemFree_v2 {mapped}"),
            format!("cuMemFreeAsync {at} 4096"),
            format!("cuArrayDestroy {at}"),
            format!("cuMemRelease {at}"),
            format!("cuMemUnmap {mapped} {}", length - 2 * MIB),
            format!("cuMemMap {mapped} {PHYSICAL} 0 {handle} 0"),
            format!("cuMemAlloc_v2 0 {MIB}"),
            format!("cuMemAlloc_v2 {OUT} {}", 2 * CAPACITY),
            format!("cuMemAllocAsync {OUT} {MIB} 4096"),
            format!("cuMemAllocManaged {OUT} {MIB} 0"),
            format!("cuMemCreate {OUT} {MIB} {} 0", on_device(0)),
            "cuCtxDestroy_v2 4096".into(),
        ];
        let call = &mistakes[self.rng.usize(..mistakes.len())];
        assert!(self.caller.try_call(call).is_err(), "{call} succeeded");
    }
}

fn was_refused(statuses: &[(String, i32)]) -> bool {
    statuses.iter().any(|(_, status)| *status == OUT_OF_MEMORY)
}

fn accounts_follow_the_books_and_all_answers_are_as_unloaded(stage: &Stage) {
    for seed in seeds() {
        let [unloaded, loaded] = [false, true].map(|is_loaded| {
            let program = if is_loaded { stage.plain() } else { stage.plain().unloaded() };
            let (mut walk, mut figures) = (Walk::new(stage, &program, seed), Vec::new());
            for step in 0..STEPS {
                walk.step();
                if is_loaded {
                    walk.caller.assert_balanced(&format!("with seed {seed} after step {step}"));
                }
                walk.caller.is_aside = false;
                figures.push(walk.caller.try_call(&format!("cuMemGetInfo_v2 {OUT} {OUT}")));
            }
            let statuses = mem::take(&mut walk.caller.statuses);
            walk.caller.finish().assert_success();
            (statuses, figures)
        });
        assert!(was_refused(&unloaded.0), "seed {seed} never filled a device");
        let differing = loaded.0.iter().zip(&unloaded.0).find(|(ours, theirs)| ours != theirs);
        assert_eq!(differing, None, "a status with seed {seed}, loaded and unloaded");
        let differing = loaded.1.iter().zip(&unloaded.1).find(|(ours, theirs)| ours != theirs);
        assert_eq!(differing, None, "the free and the total memory with seed {seed}, loaded and unloaded");
    }
}

fn accounts_follow_the_books_under_a_limit(stage: &Stage) {
    for seed in seeds() {
        let mut walk = Walk::new(stage, &stage.limited(&format!("{LIMIT}B")), seed);
        let mut before = [0; GPUS];
        for step in 0..STEPS {
            let first = walk.caller.statuses.len();
            walk.step();
            walk.caller.assert_balanced(&format!("with seed {seed} after step {step}"));
            let (held, calls) =
                (array::from_fn(|gpu| walk.caller.held_of(gpu)), &walk.caller.statuses[first..]);
            let has_passed =
                held.iter().zip(mem::replace(&mut before, held)).any(|(now, then)| *now > then.max(LIMIT));
            // As the manual says, an unheard graph is checked when it is captured, and not when it takes its memory.
            let runs_graph = calls.iter().any(|(name, _)| name == "cuGraphLaunch" || name == "cuGraphUpload");
            let may_pass = stage.mode == Mode::Unheard && runs_graph;
            assert!(
                may_pass || !has_passed,
                "it holds {held:?} with seed {seed} after step {step}: {calls:?}"
            );
        }
        assert!(was_refused(&walk.caller.statuses), "seed {seed} never met the limit");
        walk.caller.finish().assert_success();
    }
    // Where it is unheard, a pool's or a graph's growth is known only afterwards.
    if stage.mode == Mode::Heard {
        assert!((0..GPUS).all(|gpu| stage.machine().peak(gpu) <= LIMIT));
    }
}
