//! Level Zero, with command queues or with in-order immediate lists.

use std::collections::HashMap;
use std::sync::atomic::AtomicU32;

use anyhow::{Context, Result};

use super::{BYTES, Backend, WORDS, Words, counter_at};
use crate::api::{Address, Handle, Status, address, output};

const SPIR_V: &[u8] = include_bytes!("../../../../cli/src/doctor/probe/kernels.spv");
const IN_ORDER: u32 = 2;
const ASYNCHRONOUS: u32 = 2;
const HOST_VISIBLE: u32 = 1;
const HOST_SCOPE: u32 = 4;

/// A descriptor: its type, no extension, and its other fields.
#[repr(C)]
struct Desc<T>(u32, Address, T);

api! { Api in c"libze_loader.so.1":
    fn zeInit(flags: u32);
    fn zeDriverGet(count: &mut u32, drivers: &mut Handle);
    fn zeDeviceGet(driver: Handle, count: &mut u32, devices: &mut [Handle; 8]);
    fn zeContextCreate(driver: Handle, desc: &Desc<u32>, context: &mut Handle);
    fn zeModuleCreate(context: Handle, device: Handle, desc: &Desc<[usize; 5]>, module: &mut Handle, log: Address);
    fn zeKernelCreate(module: Handle, desc: &Desc<[usize; 2]>, kernel: &mut Handle);
    fn zeKernelSetGroupSize(kernel: Handle, x: u32, y: u32, z: u32);
    fn zeKernelSetArgumentValue(kernel: Handle, index: u32, bytes: usize, value: Address);
    fn zeMemAllocHost(context: Handle, desc: &Desc<u32>, bytes: usize, alignment: usize, at: &mut Address);
    fn zeEventPoolCreate(context: Handle, desc: &Desc<[u32; 2]>, count: u32, devices: Address, pool: &mut Handle);
    fn zeEventCreate(pool: Handle, desc: &Desc<[u32; 3]>, event: &mut Handle);
    fn zeEventHostSynchronize(event: Handle, timeout: u64);
    fn zeCommandQueueCreate(context: Handle, device: Handle, desc: &Desc<[u32; 5]>, queue: &mut Handle);
    fn zeCommandQueueExecuteCommandLists(queue: Handle, count: u32, lists: &Handle, fence: Handle);
    fn zeCommandQueueSynchronize(queue: Handle, timeout: u64);
    fn zeCommandQueueDestroy(queue: Handle);
    fn zeCommandListCreate(context: Handle, device: Handle, desc: &Desc<[u32; 2]>, list: &mut Handle);
    fn zeCommandListCreateImmediate(context: Handle, device: Handle, desc: &Desc<[u32; 5]>, list: &mut Handle);
    fn zeCommandListClose(list: Handle);
    fn zeCommandListDestroy(list: Handle);
    fn zeCommandListAppendBarrier(list: Handle, signal: Handle, count: u32, waits: Address);
    fn zeCommandListAppendLaunchKernel(
        list: Handle, kernel: Handle, groups: &[u32; 3], signal: Handle, count: u32, waits: Address
    );
    fn zeCommandListAppendMemoryFill(
        list: Handle, to: Address, pattern: &u8, pattern_bytes: usize, bytes: usize, signal: Handle, count: u32,
        waits: Address
    );
    fn zeCommandListAppendMemoryCopy(
        list: Handle, to: Address, from: Address, bytes: usize, signal: Handle, count: u32, waits: Address
    );
}

pub struct LevelZero {
    api: Api,
    is_immediate: bool,
    context: Handle,
    device: Handle,
    kernel: Handle,
    buffer: Address,
    finished: &'static AtomicU32,
    /// Each regular list that may be in use, after its queue.
    lists: Vec<(Handle, Handle)>,
    /// The event of each queue's last command. Older loaders have no other way to wait for an immediate list.
    last: HashMap<Handle, Handle>,
}

impl LevelZero {
    pub fn open(index: i32, is_immediate: bool) -> Result<Self> {
        let api = Api::load()?;
        api.zeInit(0).ok()?;
        let driver = output(|out| api.zeDriverGet(&mut 1, out))?;
        let devices = output(|out| api.zeDeviceGet(driver, &mut 8, out))?;
        let device = *devices.get(index as usize).context("there is no such device")?;
        let context = output(|out| api.zeContextCreate(driver, &Desc(0xd, 0, 0), out))?;
        let code = Desc(0x1b, 0, [0, SPIR_V.len(), address(SPIR_V), 0, 0]);
        let module = output(|out| api.zeModuleCreate(context, device, &code, out, 0))?;
        let kernel = output(|out| api.zeKernelCreate(module, &Desc(0x1d, 0, [0, address(c"churn")]), out))?;
        let allocate = |bytes| output(|out| api.zeMemAllocHost(context, &Desc(0x16, 0, 0), bytes, 4, out));
        // SAFETY: the word is never freed.
        let (buffer, finished) = (allocate(BYTES)?, unsafe { counter_at(allocate(4)?) });
        api.zeKernelSetGroupSize(kernel, WORDS as u32, 1, 1).ok()?;
        api.zeKernelSetArgumentValue(kernel, 0, size_of::<Address>(), address(&buffer)).ok()?;
        api.zeKernelSetArgumentValue(kernel, 3, size_of::<Address>(), address(&finished)).ok()?;
        Ok(Self {
            api,
            is_immediate,
            context,
            device,
            kernel,
            buffer,
            finished,
            lists: Vec::new(),
            last: HashMap::new(),
        })
    }

    fn event(&self) -> Result<Handle> {
        let desc = Desc(0x10, 0, [HOST_VISIBLE, 1]);
        let pool = output(|out| self.api.zeEventPoolCreate(self.context, &desc, 0, 0, out))?;
        output(|out| self.api.zeEventCreate(pool, &Desc(0x11, 0, [0, HOST_SCOPE, HOST_SCOPE]), out))
    }

    /// Gives the queue the one command that `append` appends to a list, with an event to signal.
    fn submit(&mut self, queue: Handle, append: impl FnOnce(&Self, Handle, Handle) -> Status) -> Result<()> {
        let event = self.event()?;
        self.last.insert(queue, event);
        if self.is_immediate {
            return append(self, queue, event).ok();
        }
        let list = output(|out| {
            self.api.zeCommandListCreate(self.context, self.device, &Desc(0xf, 0, [0, 0]), out)
        })?;
        self.lists.push((queue, list));
        append(self, list, event).ok()?;
        self.api.zeCommandListAppendBarrier(list, 0, 0, 0).ok()?;
        self.api.zeCommandListClose(list).ok()?;
        self.api.zeCommandQueueExecuteCommandLists(queue, 1, &list, 0).ok()
    }

    fn copy(&mut self, queue: Handle, to: Address, from: Address) -> Result<()> {
        self.submit(queue, |this, list, done| {
            this.api.zeCommandListAppendMemoryCopy(list, to, from, BYTES, done, 0, 0)
        })
    }
}

impl Backend for LevelZero {
    fn finished(&self) -> &'static AtomicU32 {
        self.finished
    }

    fn queue(&mut self) -> Result<Handle> {
        let desc = |flags| Desc(0xe, 0, [0, 0, flags, ASYNCHRONOUS, 0]);
        output(|out| match self.is_immediate {
            true => self.api.zeCommandListCreateImmediate(self.context, self.device, &desc(IN_ORDER), out),
            false => self.api.zeCommandQueueCreate(self.context, self.device, &desc(0), out),
        })
    }

    fn churn(&mut self, queue: Handle, salt: u32, rounds: u32) -> Result<()> {
        self.api.zeKernelSetArgumentValue(self.kernel, 1, 4, address(&salt)).ok()?;
        self.api.zeKernelSetArgumentValue(self.kernel, 2, 4, address(&rounds)).ok()?;
        self.submit(queue, |this, list, done| {
            this.api.zeCommandListAppendLaunchKernel(list, this.kernel, &[1; 3], done, 0, 0)
        })
    }

    fn fill(&mut self, queue: Handle, byte: u8) -> Result<()> {
        self.submit(queue, |this, list, done| {
            this.api.zeCommandListAppendMemoryFill(list, this.buffer, &byte, 1, BYTES, done, 0, 0)
        })
    }

    fn upload(&mut self, queue: Handle, words: &'static Words) -> Result<()> {
        self.copy(queue, self.buffer, address(words))
    }

    fn download(&mut self, queue: Handle) -> Result<Words> {
        let mut words = Words::default();
        self.copy(queue, (&raw mut words) as Address, self.buffer)?;
        self.wait(queue).map(|()| words)
    }

    fn order(&mut self, first: Handle, then: Handle) -> Result<()> {
        self.submit(first, |this, list, done| this.api.zeCommandListAppendBarrier(list, done, 0, 0))?;
        let event = self.last[&first];
        self.submit(then, |this, list, done| {
            this.api.zeCommandListAppendBarrier(list, done, 1, address(&event))
        })
    }

    fn wait(&mut self, queue: Handle) -> Result<()> {
        if self.is_immediate {
            return self
                .last
                .get(&queue)
                .map_or(Ok(()), |last| self.api.zeEventHostSynchronize(*last, u64::MAX).ok());
        }
        self.api.zeCommandQueueSynchronize(queue, u64::MAX).ok()?;
        let mut done = self.lists.extract_if(.., |(owner, _)| *owner == queue);
        done.try_for_each(|(_, list)| self.api.zeCommandListDestroy(list).ok())
    }

    fn destroy(&mut self, queue: Handle) -> Result<()> {
        self.wait(queue)?;
        if self.is_immediate {
            self.api.zeCommandListDestroy(queue)
        } else {
            self.api.zeCommandQueueDestroy(queue)
        }
        .ok()
    }

    fn mistakes(&mut self, queue: Handle) -> Vec<Status> {
        if !self.is_immediate {
            return [0, 1]
                .map(|count| self.api.zeCommandQueueExecuteCommandLists(queue, count, &0, 0))
                .into();
        }
        vec![
            self.api.zeCommandListAppendLaunchKernel(queue, 0, &[1; 3], 0, 0, 0),
            self.api.zeCommandListAppendLaunchKernel(queue, self.kernel, &[1; 3], 0, 1, 0),
            self.api.zeCommandListAppendMemoryFill(queue, self.buffer, &0, 3, BYTES, 0, 0, 0),
            self.api.zeCommandListAppendMemoryCopy(queue, 0, self.buffer, BYTES, 0, 0, 0),
        ]
    }

    fn constructor(&self, queue: Handle) -> (&'static str, Vec<Handle>) {
        (if self.is_immediate { "ZeListreate" } else { "ZeQueueCreate" }, vec![self.device, queue])
    }
}
