//! A model: blocks of device memory with seeded contents, which work changes, and the host's copy of what they
//! should hold. It lives on the first device, in the primary context.
//!
//! | Request, after `model` | Answer |
//! | --- | --- |
//! | `load BYTES SEED HOW` | `0` and the address of one more block, once it is filled; or the driver's error. See [`How`] |
//! | `unload` | `unloaded`, once the newest block is freed |
//! | `step` | `stepped`, once a kernel has changed each page |
//! | `train`, `rest` | `training`, `resting`: a thread keeps the device busy with such kernels, or has ended |
//! | `trained` | how many batches of them have ended. It never waits |
//! | `verify` | `right`, once every byte has been read and compared |
//! | `survive-term` | `ok`. It will go on after `SIGTERM` |
//! | `save-on-term` | `ok`. At `SIGTERM` it will rest, step and verify, say `saved`, and exit |

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{process, ptr};

use anyhow::{Context, Result, bail, ensure};

use crate::api::{Address, Failure, call_by_name, output};
use crate::options::How;
use crate::race::ON_DEVICE;
use crate::work::{Page, WORDS, Work};

/// The unit of a mapping.
const PAGE: usize = 2 << 20;
/// `CUmemAccessDesc`: the first device may read and write.
static READ_WRITE: [u32; 3] = [1, 0, 3];
const BATCH: usize = 2;
const TRAINING_MICROS: u32 = 5000;

static MODEL: Mutex<Option<Model>> = Mutex::new(None);
static TRAINER: Mutex<Option<JoinHandle<()>>> = Mutex::new(None);
static IS_TRAINING: AtomicBool = AtomicBool::new(false);
static TRAINED: AtomicUsize = AtomicUsize::new(0);
static IS_TOLD_TO_END: AtomicBool = AtomicBool::new(false);

struct Block {
    at: Address,
    how: How,
    expected: Vec<u32>,
}

struct Model {
    work: Work,
    blocks: Vec<Block>,
    /// Kernels launched, which decides where the next one works.
    launches: usize,
    /// The page that was last read back.
    found: Vec<u32>,
}

pub fn answer(request: &str) -> Result<String> {
    Ok(match request.split(' ').collect::<Vec<_>>()[..] {
        ["load", bytes, seed, how] => {
            let (bytes, seed, how) = (bytes.parse()?, seed.parse()?, how.parse()?);
            match with_model(|model| model.load(bytes, seed, how)) {
                Ok(at) => format!("0 {at}"),
                Err(why) => why.downcast::<Failure>()?.status.to_string(),
            }
        }
        ["unload"] => with_model(Model::unload).map(|()| "unloaded")?.into(),
        ["step"] => with_model(Model::step).map(|()| "stepped")?.into(),
        ["train"] => train().map(|()| "training")?.into(),
        ["rest"] => {
            rest();
            "resting".into()
        }
        ["trained"] => TRAINED.load(SeqCst).to_string(),
        ["verify"] => with_model(Model::verify).map(|()| "right")?.into(),
        ["survive-term"] => {
            survive_term();
            "ok".into()
        }
        ["save-on-term"] => {
            save_on_term();
            "ok".into()
        }
        _ => bail!("unknown request {request:?}"),
    })
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no panic")
}

fn with_model<T>(act: impl FnOnce(&mut Model) -> Result<T>) -> Result<T> {
    let mut slot = locked(&MODEL);
    let model = match &mut *slot {
        Some(model) => model,
        None => {
            let work = Work::new("kernel".parse()?, Page::map(None)?)?;
            slot.insert(Model { work, blocks: Vec::new(), launches: 0, found: vec![0; PAGE / 4] })
        }
    };
    model.work.api.cuCtxSetCurrent(model.work.context)?;
    act(model)
}

pub fn or_exit(result: Result<()>) {
    if let Err(why) = result {
        eprintln!("Error: {why}");
        process::exit(1);
    }
}

fn train() -> Result<()> {
    ensure!(!IS_TRAINING.swap(true, SeqCst), "it trains already");
    *locked(&TRAINER) = Some(thread::spawn(|| or_exit(keep_busy())));
    Ok(())
}

/// It waits for the batch before the last, so that the device never runs dry.
fn keep_busy() -> Result<()> {
    let (api, mut events) =
        with_model(|Model { work, .. }| Ok((work.api, [work.new_event()?, work.new_event()?])))?;
    while IS_TRAINING.load(SeqCst) {
        with_model(|model| {
            (0..BATCH).try_for_each(|_| model.launch(TRAINING_MICROS))?;
            Ok(api.cuEventRecord(events[0], model.work.stream)?)
        })?;
        events.reverse();
        api.cuEventSynchronize(events[0])?;
        TRAINED.fetch_add(1, SeqCst);
    }
    Ok(api.cuEventSynchronize(events[1])?)
}

pub fn rest() {
    IS_TRAINING.store(false, SeqCst);
    let trainer = locked(&TRAINER).take();
    trainer.into_iter().for_each(|trainer| trainer.join().expect("no panic"));
}

fn survive_term() {
    extern "C" fn note(_signal: i32) {
        IS_TOLD_TO_END.store(true, SeqCst);
    }
    // SAFETY: the handler only stores to an atomic.
    unsafe { libc::signal(libc::SIGTERM, note as *const () as libc::sighandler_t) };
}

fn save_on_term() {
    survive_term();
    thread::spawn(|| {
        while !IS_TOLD_TO_END.load(SeqCst) {
            thread::sleep(Duration::from_millis(5));
        }
        rest();
        or_exit(with_model(|model| model.step().and_then(|()| model.verify())));
        println!("saved");
        process::exit(0);
    });
}

impl Model {
    fn load(&mut self, bytes: usize, seed: u32, how: How) -> Result<Address> {
        ensure!(bytes > 0 && bytes.is_multiple_of(PAGE), "a block has whole pages of {PAGE} bytes");
        let at = match how {
            How::Allocated => output(|at| self.work.api.cuMemAlloc_v2(at, bytes))?,
            How::Mapped => map(bytes)?,
        };
        // No two words of a block are alike, so a page in the wrong place shows.
        let first = seed.wrapping_mul(0x85eb_ca6b);
        let expected: Vec<u32> =
            (0..(bytes / 4) as u32).map(|i| first.wrapping_add(i.wrapping_mul(0x9e37_79b9))).collect();
        let Work { api, stream, .. } = self.work;
        for offset in (0..bytes).step_by(PAGE) {
            api.cuMemcpyHtoDAsync_v2(at + offset, expected.as_ptr() as Address + offset, PAGE, stream)?;
        }
        api.cuStreamSynchronize(stream)?;
        self.blocks.push(Block { at, how, expected });
        Ok(at)
    }

    fn unload(&mut self) -> Result<()> {
        let Block { at, how, expected } = self.blocks.pop().context("nothing is loaded")?;
        if how == How::Allocated {
            return call_by_name("cuMemFree_v2", &[at]);
        }
        self.work.api.cuStreamSynchronize(self.work.stream)?;
        call_by_name("cuMemUnmap", &[at, 4 * expected.len()])?;
        call_by_name("cuMemAddressFree", &[at, 4 * expected.len()])
    }

    /// The block and the first word of each page.
    fn pages(&self) -> Vec<(usize, usize)> {
        let pages_of = |(index, block): (usize, &Block)| {
            (0..block.expected.len()).step_by(PAGE / 4).map(move |word| (index, word))
        };
        self.blocks.iter().enumerate().flat_map(pages_of).collect()
    }

    /// Launches a kernel on a part of the next page.
    fn launch(&mut self, micros: u32) -> Result<()> {
        let pages = self.pages();
        let (index, page) = pages[self.launches.checked_rem(pages.len()).context("nothing is loaded")?];
        let (block, first) = (&mut self.blocks[index], page + self.launches * 1021 * WORDS % (PAGE / 4));
        let churn = self.work.launch(self.work.stream, block.at + 4 * first, micros)?;
        churn.apply(&mut block.expected[first..first + WORDS]);
        self.launches += 1;
        Ok(())
    }

    fn step(&mut self) -> Result<()> {
        (0..self.pages().len()).try_for_each(|_| self.launch(1))?;
        Ok(self.work.api.cuStreamSynchronize(self.work.stream)?)
    }

    fn verify(&mut self) -> Result<()> {
        let (pages, Work { api, stream, .. }, found) = (self.pages(), &self.work, &mut self.found[..]);
        for (index, first) in pages {
            let Block { at, expected, .. } = &self.blocks[index];
            api.cuMemcpyDtoHAsync_v2(found.as_mut_ptr() as Address, at + 4 * first, PAGE, *stream)?;
            api.cuStreamSynchronize(*stream)?;
            let expected = &expected[first..first + PAGE / 4];
            if found != expected {
                let word = found.iter().zip(expected).take_while(|(a, b)| a == b).count();
                let (at, found, expected) = (4 * (first + word), found[word], expected[word]);
                bail!("block {index} has {found:#x} at byte {at:#x}, not {expected:#x}");
            }
        }
        Ok(())
    }
}

/// As ggml does: each handle is released as soon as it is mapped, and all are unmapped by one call.
fn map(bytes: usize) -> Result<Address> {
    let (mut at, mut handle) = (0_usize, 0_usize);
    call_by_name("cuMemAddressReserve", &[&raw mut at as usize, bytes])?;
    for offset in (0..bytes).step_by(PAGE) {
        let arguments = [&raw mut handle as usize, PAGE, ON_DEVICE.as_ptr() as usize];
        if let Err(why) = call_by_name("cuMemCreate", &arguments) {
            if offset > 0 {
                call_by_name("cuMemUnmap", &[at, offset])?;
            }
            return call_by_name("cuMemAddressFree", &[at, bytes]).and(Err(why));
        }
        call_by_name("cuMemMap", &[at + offset, PAGE, 0, handle])?;
        call_by_name("cuMemRelease", &[handle])?;
    }
    call_by_name("cuMemSetAccess", &[at, bytes, ptr::from_ref(&READ_WRITE) as usize, 1]).map(|()| at)
}
