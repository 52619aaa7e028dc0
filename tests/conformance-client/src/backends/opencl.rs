//! OpenCL, on the first platform.

use std::ffi::CStr;
use std::sync::atomic::AtomicU32;

use anyhow::{Context, Result};

use super::{BYTES, Backend, WORDS, Words, counter_at};
use crate::api::{Address, Handle, Status, address, output};

const SOURCE: &CStr = c"
    kernel void churn(global uint *data, uint salt, uint rounds, volatile global uint *finished) {
        uint word = data[get_global_id(0)];
        for (uint i = 0; i < rounds; i++) word = word * 1664525 + salt;
        data[get_global_id(0)] = word;
        if (get_global_id(0) == 0) *finished += 1;
    }";
const ALL_DEVICES: u64 = 0xffff_ffff;
const READ_WRITE: u64 = 1;
const FINE_GRAIN: u64 = 1 << 10;

api! { Api in c"libOpenCL.so.1":
    fn clGetPlatformIDs(room: u32, platforms: &mut Handle, count: Address);
    fn clGetDeviceIDs(platform: Handle, kind: u64, room: u32, devices: &mut [Handle; 8], count: Address);
    fn clCreateContext(
        properties: Address, count: u32, devices: &Handle, notify: Address, data: Address, code: &mut i32
    ) -> Handle;
    fn clCreateProgramWithSource(
        context: Handle, count: u32, texts: &Address, lengths: Address, code: &mut i32
    ) -> Handle;
    fn clBuildProgram(
        program: Handle, count: u32, devices: Address, options: Address, notify: Address, data: Address
    );
    fn clCreateKernel(program: Handle, name: Address, code: &mut i32) -> Handle;
    fn clSetKernelArg(kernel: Handle, index: u32, bytes: usize, value: Address);
    fn clSetKernelArgSVMPointer(kernel: Handle, index: u32, at: Address);
    fn clCreateBuffer(context: Handle, flags: u64, bytes: usize, host: Address, code: &mut i32) -> Handle;
    fn clSVMAlloc(context: Handle, flags: u64, bytes: usize, alignment: u32) -> Address;
    fn clCreateCommandQueueWithProperties(
        context: Handle, device: Handle, properties: Address, code: &mut i32
    ) -> Handle;
    fn clReleaseCommandQueue(queue: Handle);
    fn clFlush(queue: Handle);
    fn clFinish(queue: Handle);
    fn clEnqueueNDRangeKernel(
        queue: Handle, kernel: Handle, dimensions: u32, offset: Address, global: &usize, local: &usize,
        waits: u32, list: Address, event: Address
    );
    fn clEnqueueFillBuffer(
        queue: Handle, buffer: Handle, pattern: &u8, size: usize, offset: usize, bytes: usize,
        waits: u32, list: Address, event: Address
    );
    fn clEnqueueWriteBuffer(
        queue: Handle, buffer: Handle, blocking: u32, offset: usize, bytes: usize, from: &Words,
        waits: u32, list: Address, event: Address
    );
    fn clEnqueueReadBuffer(
        queue: Handle, buffer: Handle, blocking: u32, offset: usize, bytes: usize, to: &mut Words,
        waits: u32, list: Address, event: Address
    );
    fn clEnqueueMarkerWithWaitList(queue: Handle, waits: u32, list: Address, event: &mut Handle);
    fn clEnqueueBarrierWithWaitList(queue: Handle, waits: u32, list: &Handle, event: Address);
}

pub struct OpenCl {
    api: Api,
    device: Handle,
    context: Handle,
    kernel: Handle,
    buffer: Handle,
    finished: &'static AtomicU32,
}

/// The object that `call` returns, if the code that it writes is success.
fn created(call: impl FnOnce(&mut i32) -> Handle) -> Result<Handle> {
    let mut code = 0;
    let object = call(&mut code);
    Status { call: "creating an object", code }.ok().map(|()| object)
}

impl OpenCl {
    pub fn open(device: i32) -> Result<Self> {
        let api = Api::load()?;
        let platform = output(|out| api.clGetPlatformIDs(1, out, 0))?;
        let device = output(|out| api.clGetDeviceIDs(platform, ALL_DEVICES, 8, out, 0))?[device as usize];
        let context = created(|code| api.clCreateContext(0, 1, &device, 0, 0, code))?;
        let program = created(|code| api.clCreateProgramWithSource(context, 1, &address(SOURCE), 0, code))?;
        api.clBuildProgram(program, 0, 0, 0, 0, 0).ok()?;
        let kernel = created(|code| api.clCreateKernel(program, address(c"churn"), code))?;
        let buffer = created(|code| api.clCreateBuffer(context, READ_WRITE, BYTES, 0, code))?;
        let word = Some(api.clSVMAlloc(context, READ_WRITE | FINE_GRAIN, 4, 0)).filter(|at| *at != 0);
        // SAFETY: the word is never freed.
        let finished = unsafe { counter_at(word.context("the device shares no memory with the host")?) };
        api.clSetKernelArg(kernel, 0, size_of::<Handle>(), address(&buffer)).ok()?;
        api.clSetKernelArgSVMPointer(kernel, 3, address(finished)).ok()?;
        Ok(Self { api, device, context, kernel, buffer, finished })
    }
}

impl Backend for OpenCl {
    fn finished(&self) -> &'static AtomicU32 {
        self.finished
    }

    fn queue(&mut self) -> Result<Handle> {
        created(|code| self.api.clCreateCommandQueueWithProperties(self.context, self.device, 0, code))
    }

    fn churn(&mut self, queue: Handle, salt: u32, rounds: u32) -> Result<()> {
        self.api.clSetKernelArg(self.kernel, 1, 4, address(&salt)).ok()?;
        self.api.clSetKernelArg(self.kernel, 2, 4, address(&rounds)).ok()?;
        self.api.clEnqueueNDRangeKernel(queue, self.kernel, 1, 0, &WORDS, &WORDS, 0, 0, 0).ok()?;
        self.api.clFlush(queue).ok()
    }

    fn fill(&mut self, queue: Handle, byte: u8) -> Result<()> {
        self.api.clEnqueueFillBuffer(queue, self.buffer, &byte, 1, 0, BYTES, 0, 0, 0).ok()
    }

    fn upload(&mut self, queue: Handle, words: &'static Words) -> Result<()> {
        self.api.clEnqueueWriteBuffer(queue, self.buffer, 0, 0, BYTES, words, 0, 0, 0).ok()
    }

    fn download(&mut self, queue: Handle) -> Result<Words> {
        output(|words| self.api.clEnqueueReadBuffer(queue, self.buffer, 1, 0, BYTES, words, 0, 0, 0))
    }

    fn order(&mut self, first: Handle, then: Handle) -> Result<()> {
        let event = output(|out| self.api.clEnqueueMarkerWithWaitList(first, 0, 0, out))?;
        self.api.clFlush(first).ok()?;
        self.api.clEnqueueBarrierWithWaitList(then, 1, &event, 0).ok()
    }

    fn wait(&mut self, queue: Handle) -> Result<()> {
        self.api.clFinish(queue).ok()
    }

    fn destroy(&mut self, queue: Handle) -> Result<()> {
        self.wait(queue)?;
        self.api.clReleaseCommandQueue(queue).ok()
    }

    fn mistakes(&mut self, queue: Handle) -> Vec<Status> {
        vec![
            self.api.clEnqueueNDRangeKernel(queue, self.kernel, 0, 0, &WORDS, &WORDS, 0, 0, 0),
            self.api.clEnqueueFillBuffer(queue, self.buffer, &0, 1, BYTES, BYTES, 0, 0, 0),
            self.api.clEnqueueFillBuffer(queue, self.buffer, &0, 1, 0, BYTES, 1, 0, 0),
        ]
    }

    fn constructor(&self, queue: Handle) -> (&'static str, Vec<Handle>) {
        ("OclQueueCreate", vec![queue])
    }
}
