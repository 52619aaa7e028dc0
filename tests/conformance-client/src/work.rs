//! Commands whose result shows whether each ran exactly once, and in order.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{array, thread};

use anyhow::{Result, ensure};

use crate::api::Handle;
use crate::backends::{Backend, Words};

const FACTOR: u32 = 1_664_525;
/// On the simulated device, and more or less on a GPU or a CPU.
const ROUNDS_PER_MICRO: u32 = 100;

pub struct Work {
    pub backend: Box<dyn Backend>,
    /// The one in use, and a spare.
    pub queues: [Handle; 2],
    /// What the buffer will hold when all commands have run.
    expected: Words,
    kernels: u32,
}

impl Work {
    pub fn new(mut backend: Box<dyn Backend>) -> Result<Self> {
        let queues = [backend.queue()?, backend.queue()?];
        Ok(Self { backend, queues, expected: Words::default(), kernels: 0 })
    }

    pub fn kernel(&mut self, micros: u32) -> Result<()> {
        self.kernels += 1;
        let (salt, rounds) = (self.kernels, micros * ROUNDS_PER_MICRO);
        let (mut factor, mut offset) = (FACTOR, salt);
        for bit in 0..u32::BITS {
            if rounds >> bit & 1 == 1 {
                self.expected = self.expected.map(|word| word.wrapping_mul(factor).wrapping_add(offset));
            }
            (factor, offset) =
                (factor.wrapping_mul(factor), offset.wrapping_mul(factor).wrapping_add(offset));
        }
        self.backend.churn(self.queues[0], salt, rounds)
    }

    pub fn fill(&mut self) -> Result<()> {
        let byte = self.kernels as u8;
        self.expected.fill(u32::from_ne_bytes([byte; 4]));
        self.backend.fill(self.queues[0], byte)
    }

    pub fn upload(&mut self) -> Result<()> {
        self.expected = array::from_fn(|index| self.kernels * 1000 + index as u32);
        self.backend.upload(self.queues[0], Box::leak(Box::new(self.expected)))
    }

    /// Goes on in the other queue, which waits for this one.
    pub fn switch(&mut self) -> Result<()> {
        self.queues.reverse();
        self.backend.order(self.queues[1], self.queues[0])
    }

    /// Goes on in a new queue, which may well have the old one's handle.
    pub fn renew(&mut self) -> Result<()> {
        self.backend.destroy(self.queues[0])?;
        self.queues[0] = self.backend.queue()?;
        Ok(())
    }

    /// Keeps `depth` kernels in the queue until `stop` is set. It never waits in the driver.
    pub fn flood(&mut self, micros: u32, depth: u32, stop: &AtomicBool) -> Result<()> {
        while !stop.load(SeqCst) {
            if self.kernels - self.backend.finished().load(SeqCst) < depth {
                self.kernel(micros)?;
            } else {
                thread::sleep(Duration::from_millis(1));
            }
        }
        Ok(())
    }

    /// Waits for the commands so far, and compares the buffer with what they must have made of it.
    pub fn check(&mut self) -> Result<Words> {
        let found = self.backend.download(self.queues[0])?;
        ensure!(found == self.expected, "after kernel {}: {found:?}, not {:?}", self.kernels, self.expected);
        let finished = self.backend.finished().load(SeqCst);
        ensure!(finished == self.kernels, "{finished} of {} kernels have run", self.kernels);
        Ok(found)
    }
}
