//! CUDA's driver API.

use std::sync::atomic::AtomicU32;

use anyhow::Result;

use super::{BYTES, Backend, WORDS, Words, counter_at};
use crate::api::{Address, Handle, Status, address, output};

pub const PTX: &str = concat!(include_str!("../../../cuda-client/src/kernels.ptx"), "\0");
const NON_BLOCKING: u32 = 1;
const DEVICE_MAP: u32 = 2;
const DISABLE_TIMING: u32 = 2;

api! { Api in c"libcuda.so.1":
    fn cuInit(flags: u32);
    fn cuDevicePrimaryCtxRetain(context: &mut Handle, device: i32);
    fn cuCtxSetCurrent(context: Handle);
    fn cuModuleLoadData(module: &mut Handle, image: Address);
    fn cuModuleGetFunction(function: &mut Handle, module: Handle, name: Address);
    fn cuMemAlloc_v2(at: &mut Address, bytes: usize);
    fn cuMemHostAlloc(at: &mut Address, bytes: usize, flags: u32);
    fn cuStreamCreate(stream: &mut Handle, flags: u32);
    fn cuStreamSynchronize(stream: Handle);
    fn cuStreamDestroy_v2(stream: Handle);
    fn cuStreamWaitEvent(stream: Handle, event: Handle, flags: u32);
    fn cuEventCreate(event: &mut Handle, flags: u32);
    fn cuEventRecord(event: Handle, stream: Handle);
    fn cuLaunchKernel(
        function: Handle, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, shared_bytes: u32,
        stream: Handle, params: &[Address; 4], extra: Address
    );
    fn cuMemsetD8Async(to: Address, value: u8, count: usize, stream: Handle);
    fn cuMemcpyHtoDAsync_v2(to: Address, from: Address, bytes: usize, stream: Handle);
    fn cuMemcpyDtoHAsync_v2(to: &mut Words, from: Address, bytes: usize, stream: Handle);
}

pub struct Cuda {
    api: Api,
    kernel: Handle,
    buffer: Address,
    finished: &'static AtomicU32,
}

impl Cuda {
    pub fn open(device: i32) -> Result<Self> {
        let api = Api::load()?;
        api.cuInit(0).ok()?;
        api.cuCtxSetCurrent(output(|out| api.cuDevicePrimaryCtxRetain(out, device))?).ok()?;
        let module = output(|out| api.cuModuleLoadData(out, address(PTX)))?;
        let kernel = output(|out| api.cuModuleGetFunction(out, module, address(c"churn")))?;
        let buffer = output(|out| api.cuMemAlloc_v2(out, BYTES))?;
        // SAFETY: the word is never freed.
        let finished = unsafe { counter_at(output(|out| api.cuMemHostAlloc(out, 4, DEVICE_MAP))?) };
        Ok(Self { api, kernel, buffer, finished })
    }

    fn launch(&self, stream: Handle, threads: u32, salt: u32, rounds: u32) -> Status {
        let params = [address(&self.buffer), address(&salt), address(&rounds), address(&self.finished)];
        self.api.cuLaunchKernel(self.kernel, 1, 1, 1, threads, 1, 1, 0, stream, &params, 0)
    }
}

impl Backend for Cuda {
    fn finished(&self) -> &'static AtomicU32 {
        self.finished
    }

    fn queue(&mut self) -> Result<Handle> {
        output(|out| self.api.cuStreamCreate(out, NON_BLOCKING))
    }

    fn churn(&mut self, queue: Handle, salt: u32, rounds: u32) -> Result<()> {
        self.launch(queue, WORDS as u32, salt, rounds).ok()
    }

    fn fill(&mut self, queue: Handle, byte: u8) -> Result<()> {
        self.api.cuMemsetD8Async(self.buffer, byte, BYTES, queue).ok()
    }

    fn upload(&mut self, queue: Handle, words: &'static Words) -> Result<()> {
        self.api.cuMemcpyHtoDAsync_v2(self.buffer, address(words), BYTES, queue).ok()
    }

    fn download(&mut self, queue: Handle) -> Result<Words> {
        let mut words = Words::default();
        self.api.cuMemcpyDtoHAsync_v2(&mut words, self.buffer, BYTES, queue).ok()?;
        self.wait(queue).map(|()| words)
    }

    fn order(&mut self, first: Handle, then: Handle) -> Result<()> {
        let event = output(|out| self.api.cuEventCreate(out, DISABLE_TIMING))?;
        self.api.cuEventRecord(event, first).ok()?;
        self.api.cuStreamWaitEvent(then, event, 0).ok()
    }

    fn wait(&mut self, queue: Handle) -> Result<()> {
        self.api.cuStreamSynchronize(queue).ok()
    }

    fn destroy(&mut self, queue: Handle) -> Result<()> {
        self.wait(queue)?;
        self.api.cuStreamDestroy_v2(queue).ok()
    }

    fn mistakes(&mut self, queue: Handle) -> Vec<Status> {
        vec![
            self.launch(queue, 4096, 1, 1),
            self.api.cuMemsetD8Async(0, 0, BYTES, queue),
            self.api.cuEventRecord(0, queue),
        ]
    }

    fn constructor(&self, queue: Handle) -> (&'static str, Vec<Handle>) {
        ("CudaQueueCreate", vec![queue])
    }
}
