//! HIP. Kernels are launched in each of three ways by turns.

use std::sync::atomic::AtomicU32;

use anyhow::{Context, Result};

use super::cuda::PTX;
use super::{BYTES, Backend, WORDS, Words, counter_at};
use crate::api::{Address, Handle, Status, address, output};

const NON_BLOCKING: u32 = 1;
const DISABLE_TIMING: u32 = 2;
const BY_ADDRESS: u32 = 4;
pub const NULL_AND_PER_THREAD: [Handle; 2] = [0, 2];

/// The compiler would make a host function for the kernel. Only its address matters.
static STUB: u8 = 0;

#[derive(Clone, Copy)]
#[repr(C)]
struct Dim3([u32; 3]);

api! { Api in c"libamdhip64.so.6":
    fn __hipRegisterFunction(modules: Address, stub: Address, name: Address) -> ();
    fn hipSetDevice(device: i32);
    fn hipModuleLoadData(module: &mut Handle, image: Address);
    fn hipModuleGetFunction(function: &mut Handle, module: Handle, name: Address);
    fn hipMalloc(at: &mut Address, bytes: usize);
    fn hipHostMalloc(at: &mut Address, bytes: usize, flags: u32);
    fn hipStreamCreateWithFlags(stream: &mut Handle, flags: u32);
    fn hipStreamSynchronize(stream: Handle);
    fn hipStreamDestroy(stream: Handle);
    fn hipStreamWaitEvent(stream: Handle, event: Handle, flags: u32);
    fn hipEventCreateWithFlags(event: &mut Handle, flags: u32);
    fn hipEventRecord(event: Handle, stream: Handle);
    fn hipLaunchKernel(
        stub: Address, grid: Dim3, block: Dim3, params: &[Address; 4], shared_bytes: usize, stream: Handle
    );
    fn hipLaunchCooperativeKernel(
        stub: Address, grid: Dim3, block: Dim3, params: &[Address; 4], shared_bytes: u32, stream: Handle
    );
    fn hipModuleLaunchKernel(
        function: Handle, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, shared_bytes: u32,
        stream: Handle, params: &[Address; 4], extra: Address
    );
    fn hipMemsetAsync(to: Address, value: i32, count: usize, stream: Handle);
    fn hipMemcpyAsync(to: Address, from: Address, bytes: usize, kind: u32, stream: Handle);
}

pub struct Hip {
    api: Api,
    kernel: Handle,
    buffer: Address,
    finished: &'static AtomicU32,
    /// The default streams that are free, if it uses those and makes none.
    defaults: Option<Vec<Handle>>,
}

impl Hip {
    pub fn open(device: i32, defaults: Option<Vec<Handle>>) -> Result<Self> {
        let api = Api::load()?;
        api.__hipRegisterFunction(0, address(&STUB), address(c"churn"));
        api.hipSetDevice(device).ok()?;
        let module = output(|out| api.hipModuleLoadData(out, address(PTX)))?;
        let kernel = output(|out| api.hipModuleGetFunction(out, module, address(c"churn")))?;
        let buffer = output(|out| api.hipMalloc(out, BYTES))?;
        // SAFETY: the word is never freed.
        let finished = unsafe { counter_at(output(|out| api.hipHostMalloc(out, 4, 0))?) };
        Ok(Self { api, kernel, buffer, finished, defaults })
    }

    fn launch(&self, stream: Handle, threads: u32, salt: u32, rounds: u32) -> Status {
        let params = [address(&self.buffer), address(&salt), address(&rounds), address(&self.finished)];
        let (grid, block) = (Dim3([1; 3]), Dim3([threads, 1, 1]));
        match salt % 3 {
            0 => self.api.hipLaunchKernel(address(&STUB), grid, block, &params, 0, stream),
            1 => self.api.hipLaunchCooperativeKernel(address(&STUB), grid, block, &params, 0, stream),
            _ => self.api.hipModuleLaunchKernel(self.kernel, 1, 1, 1, threads, 1, 1, 0, stream, &params, 0),
        }
    }
}

impl Backend for Hip {
    fn finished(&self) -> &'static AtomicU32 {
        self.finished
    }

    fn queue(&mut self) -> Result<Handle> {
        match &mut self.defaults {
            Some(free) => free.pop().context("there are only two default streams"),
            None => output(|out| self.api.hipStreamCreateWithFlags(out, NON_BLOCKING)),
        }
    }

    fn churn(&mut self, queue: Handle, salt: u32, rounds: u32) -> Result<()> {
        self.launch(queue, WORDS as u32, salt, rounds).ok()
    }

    fn fill(&mut self, queue: Handle, byte: u8) -> Result<()> {
        self.api.hipMemsetAsync(self.buffer, byte.into(), BYTES, queue).ok()
    }

    fn upload(&mut self, queue: Handle, words: &'static Words) -> Result<()> {
        self.api.hipMemcpyAsync(self.buffer, address(words), BYTES, BY_ADDRESS, queue).ok()
    }

    fn download(&mut self, queue: Handle) -> Result<Words> {
        let mut words = Words::default();
        self.api.hipMemcpyAsync(&raw mut words as Address, self.buffer, BYTES, BY_ADDRESS, queue).ok()?;
        self.wait(queue).map(|()| words)
    }

    fn order(&mut self, first: Handle, then: Handle) -> Result<()> {
        let event = output(|out| self.api.hipEventCreateWithFlags(out, DISABLE_TIMING))?;
        self.api.hipEventRecord(event, first).ok()?;
        self.api.hipStreamWaitEvent(then, event, 0).ok()
    }

    fn wait(&mut self, queue: Handle) -> Result<()> {
        self.api.hipStreamSynchronize(queue).ok()
    }

    fn destroy(&mut self, queue: Handle) -> Result<()> {
        self.wait(queue)?;
        let Some(free) = &mut self.defaults else { return self.api.hipStreamDestroy(queue).ok() };
        free.push(queue);
        Ok(())
    }

    fn mistakes(&mut self, queue: Handle) -> Vec<Status> {
        let launches = (0..3).map(|way| self.launch(queue, 4096, way, 1));
        launches
            .chain([self.api.hipMemsetAsync(0, 0, BYTES, queue), self.api.hipEventRecord(0, queue)])
            .collect()
    }

    fn constructor(&self, queue: Handle) -> (&'static str, Vec<Handle>) {
        ("HipQueueCreate", vec![queue])
    }
}
