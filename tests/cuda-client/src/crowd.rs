//! Threads that use device memory in every way at once. Each has a block, and the host's copy of what it should hold.

use std::sync::Arc;
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, JoinHandle};

use anyhow::{Result, ensure};

use crate::api::{Address, call_by_name, output};
use crate::model::or_exit;
use crate::work::{Page, WORDS, Work};

/// A block ends in the middle of its third page.
const BLOCK_WORDS: usize = (5 << 20) / 4 + 3;
const PAGE_WORDS: usize = (2 << 20) / 4;
const OUT_OF_MEMORY: i32 = 2;
const RELAXED: u32 = 2;

static IS_GATHERED: AtomicBool = AtomicBool::new(false);
/// Each thread, with the rounds that it has ended.
static THREADS: Mutex<Vec<(JoinHandle<()>, Arc<AtomicUsize>)>> = Mutex::new(Vec::new());

pub fn gather(threads: u32) {
    IS_GATHERED.store(true, SeqCst);
    THREADS.lock().expect("no panic").extend((0..threads).map(|seed| {
        let rounds = Arc::new(AtomicUsize::new(0));
        let counted = rounds.clone();
        (thread::spawn(move || or_exit(take_part(seed, &counted))), rounds)
    }));
}

pub fn rounds() -> usize {
    THREADS.lock().expect("no panic").iter().map(|(_, rounds)| rounds.load(SeqCst)).min().unwrap_or(0)
}

pub fn disperse() {
    IS_GATHERED.store(false, SeqCst);
    THREADS.lock().expect("no panic").drain(..).for_each(|(thread, _)| thread.join().expect("no panic"));
}

fn take_part(seed: u32, rounds: &AtomicUsize) -> Result<()> {
    let work = Work::new("kernel".parse()?, Page::map(None)?)?;
    let at = output(|at| work.api.cuMemAlloc_v2(at, 4 * BLOCK_WORDS))?;
    work.api.cuMemsetD32Async(at, seed + 1, BLOCK_WORDS, work.stream)?;
    let mut block = Block { work, at, expected: vec![seed + 1; BLOCK_WORDS] };
    while IS_GATHERED.load(SeqCst) {
        block.round(rounds.load(SeqCst))?;
        rounds.fetch_add(1, SeqCst);
    }
    block.verify()?;
    call_by_name("cuMemFree_v2", &[block.at])
}

struct Block {
    work: Work,
    at: Address,
    expected: Vec<u32>,
}

impl Block {
    fn round(&mut self, round: usize) -> Result<()> {
        let (api, stream) = (self.work.api, self.work.stream);
        // Both parts lie across the end of a page.
        let [first, second] = [1, 2].map(|page| page * PAGE_WORDS - 1 - round % (WORDS - 1));
        let [first_at, second_at] = [first, second].map(|word| self.at + 4 * word);

        self.work.launch(stream, first_at, 500)?.apply(&mut self.expected[first..first + WORDS]);
        api.cuMemcpyDtoDAsync_v2(second_at, first_at, 4 * WORDS, stream)?;
        self.expected.copy_within(first..first + WORDS, second);

        let word = round * 7919 % (BLOCK_WORDS - 2);
        api.cuMemsetD32Async(self.at + 4 * word, round as u32, 1, stream)?;
        self.expected[word..word + 2].copy_from_slice(&[round as u32, !round as u32]);
        api.cuMemcpyHtoDAsync_v2(
            self.at + 4 * word + 4,
            &raw const self.expected[word + 1] as Address,
            4,
            stream,
        )?;

        api.cuStreamBeginCapture_v2(stream, RELAXED)?;
        let captured = self.work.launch(stream, second_at, 1)?;
        let graph = output(|graph| api.cuStreamEndCapture(stream, graph))?;
        let executable = output(|executable| api.cuGraphInstantiateWithFlags(executable, graph, 0))?;
        api.cuGraphLaunch(executable, stream)?;
        captured.apply(&mut self.expected[second..second + WORDS]);
        api.cuGraphDestroy(graph)?;

        match round % 4 {
            0 => self.relocate(),
            1 => self.verify(),
            _ => Ok(api.cuStreamSynchronize(stream)?),
        }
    }

    /// The free has to wait for the copy. A job of higher priority may have the room.
    fn relocate(&mut self) -> Result<()> {
        let (api, old) = (self.work.api, self.at);
        self.at = match output(|at| api.cuMemAlloc_v2(at, 4 * BLOCK_WORDS)) {
            Err(failure) if failure.status == OUT_OF_MEMORY => return Ok(()),
            made => made?,
        };
        api.cuMemcpyDtoDAsync_v2(self.at, old, 4 * BLOCK_WORDS, self.work.stream)?;
        call_by_name("cuMemFree_v2", &[old])
    }

    fn verify(&self) -> Result<()> {
        let (Work { api, stream, .. }, mut found) = (&self.work, vec![0_u32; BLOCK_WORDS]);
        api.cuMemcpyDtoHAsync_v2(found.as_mut_ptr() as Address, self.at, 4 * BLOCK_WORDS, *stream)?;
        api.cuStreamSynchronize(*stream)?;
        ensure!(found == self.expected, "a thread's block is wrong");
        Ok(())
    }
}
