//! Ascend's ACL. The kernel is run by turns as itself, as a model and as each of two operators.

use std::sync::atomic::AtomicU32;

use anyhow::Result;

use super::{BYTES, Backend, WORDS, Words, counter_at};
use crate::api::{Address, Handle, Status, address, output};

const TO_DEVICE: u32 = 1;
const TO_HOST: u32 = 2;

/// The kernel's arguments and then its size, which make a model for the stand-in.
#[repr(C)]
struct Launch {
    data: Address,
    salt: u32,
    rounds: u32,
    finished: Address,
    blocks: u32,
}

api! { Api in c"libascendcl.so":
    fn aclInit(configuration: Address);
    fn aclrtSetDevice(device: i32);
    fn aclrtBinaryLoadFromFile(path: Address, options: Address, binary: &mut Handle);
    fn aclrtBinaryGetFunction(binary: Handle, name: Address, function: &mut Handle);
    fn aclrtMalloc(at: &mut Address, bytes: usize, policy: u32);
    fn aclrtMallocHost(at: &mut Address, bytes: usize);
    fn aclrtCreateStream(stream: &mut Handle);
    fn aclrtSynchronizeStream(stream: Handle);
    fn aclrtDestroyStream(stream: Handle);
    fn aclrtStreamWaitEvent(stream: Handle, event: Handle);
    fn aclrtCreateEvent(event: &mut Handle);
    fn aclrtRecordEvent(event: Handle, stream: Handle);
    fn aclrtLaunchKernel(function: Handle, blocks: u32, arguments: &Launch, bytes: usize, stream: Handle);
    fn aclmdlLoadFromMem(file: &Launch, bytes: usize, model: &mut u32);
    fn aclmdlExecuteAsync(model: u32, input: Handle, output: Handle, stream: Handle);
    fn aclrtMemsetAsync(to: Address, room: usize, value: i32, count: usize, stream: Handle);
    fn aclrtMemcpyAsync(to: Address, room: usize, from: Address, bytes: usize, kind: u32, stream: Handle);
}

api! { Operators in c"libopapi.so":
    fn aclnnAddGetWorkspaceSize(arguments: &Launch, blocks: u32, bytes: &mut u64, executor: &mut Handle);
    fn aclnnAdd(workspace: Address, bytes: u64, executor: Handle, stream: Handle);
    fn aclnnChurnCustomGetWorkspaceSize(arguments: &Launch, blocks: u32, bytes: &mut u64, executor: &mut Handle);
    fn aclnnChurnCustom(workspace: Address, bytes: u64, executor: Handle, stream: Handle);
}

pub struct Ascend {
    api: Api,
    operators: Operators,
    kernel: Handle,
    buffer: Address,
    finished: &'static AtomicU32,
}

impl Ascend {
    pub fn open(device: i32) -> Result<Self> {
        let (api, operators) = (Api::load()?, Operators::load()?);
        api.aclInit(0).ok()?;
        api.aclrtSetDevice(device).ok()?;
        let binary = output(|out| api.aclrtBinaryLoadFromFile(address(c"kernels.o"), 0, out))?;
        let kernel = output(|out| api.aclrtBinaryGetFunction(binary, address(c"churn"), out))?;
        let buffer = output(|out| api.aclrtMalloc(out, BYTES, 0))?;
        // SAFETY: the word is never freed.
        let finished = unsafe { counter_at(output(|out| api.aclrtMallocHost(out, 4))?) };
        Ok(Self { api, operators, kernel, buffer, finished })
    }
}

impl Backend for Ascend {
    fn finished(&self) -> &'static AtomicU32 {
        self.finished
    }

    fn queue(&mut self) -> Result<Handle> {
        output(|out| self.api.aclrtCreateStream(out))
    }

    fn churn(&mut self, queue: Handle, salt: u32, rounds: u32) -> Result<()> {
        let (Self { api, operators, .. }, blocks, bytes) = (&*self, WORDS as u32, size_of::<Launch>());
        let launch = Launch { data: self.buffer, salt, rounds, finished: address(self.finished), blocks };
        let status = match salt % 4 {
            0 => api.aclrtLaunchKernel(self.kernel, blocks, &launch, bytes, queue),
            1 => {
                api.aclmdlExecuteAsync(output(|out| api.aclmdlLoadFromMem(&launch, bytes, out))?, 0, 0, queue)
            }
            2 => {
                let executor =
                    output(|out| operators.aclnnAddGetWorkspaceSize(&launch, blocks, &mut 0, out))?;
                operators.aclnnAdd(0, 0, executor, queue)
            }
            _ => {
                let executor =
                    output(|out| operators.aclnnChurnCustomGetWorkspaceSize(&launch, blocks, &mut 0, out))?;
                operators.aclnnChurnCustom(0, 0, executor, queue)
            }
        };
        status.ok()
    }

    fn fill(&mut self, queue: Handle, byte: u8) -> Result<()> {
        self.api.aclrtMemsetAsync(self.buffer, BYTES, byte.into(), BYTES, queue).ok()
    }

    fn upload(&mut self, queue: Handle, words: &'static Words) -> Result<()> {
        self.api.aclrtMemcpyAsync(self.buffer, BYTES, address(words), BYTES, TO_DEVICE, queue).ok()
    }

    fn download(&mut self, queue: Handle) -> Result<Words> {
        let mut words = Words::default();
        self.api
            .aclrtMemcpyAsync(&raw mut words as Address, BYTES, self.buffer, BYTES, TO_HOST, queue)
            .ok()?;
        self.wait(queue).map(|()| words)
    }

    fn order(&mut self, first: Handle, then: Handle) -> Result<()> {
        let event = output(|out| self.api.aclrtCreateEvent(out))?;
        self.api.aclrtRecordEvent(event, first).ok()?;
        self.api.aclrtStreamWaitEvent(then, event).ok()
    }

    fn wait(&mut self, queue: Handle) -> Result<()> {
        self.api.aclrtSynchronizeStream(queue).ok()
    }

    fn destroy(&mut self, queue: Handle) -> Result<()> {
        self.wait(queue)?;
        self.api.aclrtDestroyStream(queue).ok()
    }

    fn mistakes(&mut self, queue: Handle) -> Vec<Status> {
        vec![
            self.api.aclmdlExecuteAsync(0, 0, 0, queue),
            self.operators.aclnnAdd(0, 0, 0, queue),
            self.operators.aclnnChurnCustom(0, 0, 0, queue),
            self.api.aclrtMemsetAsync(self.buffer, 1, 0, BYTES, queue),
            self.api.aclrtRecordEvent(0, queue),
        ]
    }

    fn constructor(&self, queue: Handle) -> (&'static str, Vec<Handle>) {
        ("AclQueueCreate", vec![queue])
    }
}
