//! A job's context, streams and memory, and the host's account of what the device should have computed.
//!
//! Setting these up submits no command, so even a program that is held from the start gets through it.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::mem::offset_of;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::ptr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};

use anyhow::{Result, ensure};

use crate::api::{Address, Api, Attribute, Handle, LaunchConfig, Params, output};
use crate::green::Green;
use crate::options::{Context, Kind, Options, Stream};

pub const BLOCKS: u32 = 2;
pub const THREADS: u32 = 64;
pub const WORDS: usize = (BLOCKS * THREADS) as usize;
pub const LEGACY: Handle = 1;

const ROUNDS_PER_MICROSECOND: u32 = 100;
const BLOCKING_SYNC: u32 = 4;
const PORTABLE_AND_MAPPED: u32 = 3;
const NON_BLOCKING: u32 = 1;
const SLEEPING_UNTIMED_EVENT: u32 = 3;
const PRIORITY_ATTRIBUTE: u32 = 8;

/// Host memory that the device writes to, so progress shows without a call to the driver.
#[repr(C)]
pub struct Page {
    pub flag: AtomicU32,
    pub submitted: AtomicU32,
    pub finished: AtomicU32,
    pub stop: AtomicBool,
    pub data: [AtomicU32; WORDS],
}

impl Page {
    /// A zeroed page, or the first of the file at `path`. It is never unmapped.
    pub fn map(path: Option<&Path>) -> Result<&'static Self> {
        let file = path.map(|path| File::options().read(true).write(true).open(path)).transpose()?;
        let (flags, descriptor) = match &file {
            Some(file) => (libc::MAP_SHARED, file.as_raw_fd()),
            None => (libc::MAP_SHARED | libc::MAP_ANONYMOUS, -1),
        };
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: a new mapping, at an address of the kernel's choice.
        let page = unsafe { libc::mmap(ptr::null_mut(), size_of::<Self>(), access, flags, descriptor, 0) };
        ensure!(page != libc::MAP_FAILED, "cannot map a page");
        // SAFETY: a `Page` holds only atomics, for which zero is valid.
        Ok(unsafe { &*page.cast() })
    }
}

/// One launch of the kernel `churn`.
#[derive(Clone, Copy)]
pub struct Churn {
    pub salt: u32,
    pub rounds: u32,
}

impl Churn {
    /// Does to `words` what the kernel does to its data, by repeated squaring.
    pub fn apply(self, words: &mut [u32]) {
        let (mut factor, mut offset) = (1_664_525_u32, self.salt);
        for bit in 0..u32::BITS - self.rounds.leading_zeros() {
            if self.rounds >> bit & 1 == 1 {
                words.iter_mut().for_each(|x| *x = x.wrapping_mul(factor).wrapping_add(offset));
            }
            (factor, offset) =
                (factor.wrapping_mul(factor), offset.wrapping_mul(factor).wrapping_add(offset));
        }
    }
}

pub struct Work {
    pub api: Api,
    pub options: Options,
    pub page: &'static Page,
    pub context: Handle,
    pub module: Handle,
    pub kernel: Handle,
    pub stream: Handle,
    /// Non-blocking streams.
    pub sides: [Handle; 2],
    /// Where the device finds the page's fields.
    pub data: Address,
    pub finished: Address,
    pub flag: Address,
    /// Device memory, each of the size of `data`.
    pub buffers: [Address; 2],
    /// What `data` and `finished` should come to.
    pub expected: [u32; WORDS],
    pub expected_finished: u32,
    green: Option<Green>,
    link: Handle,
    salt: u32,
}

pub fn device_count() -> Result<i32> {
    let api = Api::load(Default::default(), Default::default())?;
    api.cuInit(0)?;
    Ok(output(|count| api.cuDeviceGetCount(count))?)
}

impl Work {
    pub fn new(options: Options, page: &'static Page) -> Result<Self> {
        let api = Api::load(options.route, options.form)?;
        api.cuInit(0)?;
        let context = output(|context| match options.context {
            Context::Own => api.cuCtxCreate_v3(context, 0, 0, BLOCKING_SYNC, options.device),
            _ => api.cuDevicePrimaryCtxRetain(context, options.device),
        })?;
        api.cuCtxSetCurrent(context)?;

        let ptx = CString::new(include_str!("kernels.ptx"))?;
        let module = output(|module| api.cuModuleLoadData(module, ptx.as_ptr()))?;
        let new_stream = |flags| output(|stream| api.cuStreamCreate(stream, flags));
        let new_buffer = || output(|at| api.cuMemAlloc_v2(at, 4 * WORDS));
        let pin = |page: &Page| {
            let at = ptr::from_ref(page) as Address;
            api.cuMemHostRegister_v2(at, size_of::<Page>(), PORTABLE_AND_MAPPED)?;
            output(|on_device| api.cuMemHostGetDevicePointer_v2(on_device, at, 0))
        };
        let base = pin(page)?;
        let expected = std::array::from_fn(|index| index as u32);
        page.data.iter().zip(expected).for_each(|(word, value)| word.store(value, SeqCst));
        let green = (options.context == Context::Green).then(|| Green::new(options.device)).transpose()?;
        Ok(Self {
            kernel: output(|kernel| api.cuModuleGetFunction(kernel, module, c"churn".as_ptr()))?,
            stream: match (&green, options.stream) {
                (Some(green), _) => green.new_stream(NON_BLOCKING)?,
                (_, Stream::NonBlocking) => new_stream(NON_BLOCKING)?,
                (_, Stream::Blocking) => new_stream(0)?,
                (_, Stream::Null) => 0,
                (_, Stream::Legacy) => LEGACY,
                (_, Stream::PerThread) => 2,
            },
            sides: [new_stream(NON_BLOCKING)?, new_stream(NON_BLOCKING)?],
            data: base + offset_of!(Page, data),
            finished: base + offset_of!(Page, finished),
            flag: if options.flag.is_some() { pin(Page::map(options.flag.as_deref())?)? } else { base },
            buffers: [new_buffer()?, new_buffer()?],
            link: output(|event| api.cuEventCreate(event, SLEEPING_UNTIMED_EVENT))?,
            expected,
            expected_finished: 0,
            salt: 0,
            green,
            api,
            options,
            page,
            context,
            module,
        })
    }

    pub fn function(&self, name: &CStr) -> Result<Handle> {
        Ok(output(|function| self.api.cuModuleGetFunction(function, self.module, name.as_ptr()))?)
    }

    pub fn new_stream(&self) -> Result<Handle> {
        Ok(output(|stream| self.api.cuStreamCreate(stream, NON_BLOCKING))?)
    }

    pub fn new_event(&self) -> Result<Handle> {
        Ok(output(|event| self.api.cuEventCreate(event, SLEEPING_UNTIMED_EVENT))?)
    }

    /// Makes later work in `to` wait for what is in `from`.
    pub fn hand_over(&self, from: Handle, to: Handle) -> Result<()> {
        self.api.cuEventRecord(self.link, from)?;
        Ok(self.api.cuStreamWaitEvent(to, self.link, 0)?)
    }

    /// Launches `churn` on the words at `data`, or captures that, without accounting for it.
    pub fn launch(&mut self, stream: Handle, data: Address, micros: u32) -> Result<Churn> {
        self.salt = self.salt.wrapping_add(0x9e37_79b9);
        let churn = Churn { salt: self.salt, rounds: (micros * ROUNDS_PER_MICROSECOND).max(1) };
        let params =
            [argument(&data), argument(&churn.salt), argument(&churn.rounds), argument(&self.finished)];
        let (api, kernel, params, none) = (&self.api, self.kernel, params.as_ptr(), ptr::null());
        match self.options.kind {
            Kind::Extended => {
                let attribute = Attribute { id: PRIORITY_ATTRIBUTE, ..Attribute::default() };
                api.cuLaunchKernelEx(&config(stream, &attribute), kernel, params, none)
            }
            Kind::Cooperative => {
                api.cuLaunchCooperativeKernel(kernel, BLOCKS, 1, 1, THREADS, 1, 1, 0, stream, params)
            }
            _ => api.cuLaunchKernel(kernel, BLOCKS, 1, 1, THREADS, 1, 1, 0, stream, params, none),
        }?;
        Ok(churn)
    }

    pub fn launch_one_thread(&self, function: Handle, stream: Handle, params: Params) -> Result<()> {
        Ok(self.api.cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, params, ptr::null())?)
    }

    pub fn churn(&mut self, stream: Handle, data: Address) -> Result<()> {
        let churn = self.launch(stream, data, self.options.micros)?;
        self.account(churn);
        Ok(())
    }

    pub fn account(&mut self, churn: Churn) {
        churn.apply(&mut self.expected);
        self.count();
    }

    /// Notes one more piece of work for the device to count, and returns its number.
    pub fn count(&mut self) -> u32 {
        self.expected_finished += 1;
        self.expected_finished
    }

    /// Compares the results with the account, and returns a digest of them.
    pub fn check(&self) -> Result<u32> {
        let (finished, data) =
            (self.page.finished.load(SeqCst), self.page.data.each_ref().map(|x| x.load(SeqCst)));
        ensure!(finished == self.expected_finished, "{finished} of {} finished", self.expected_finished);
        ensure!(data == self.expected, "computed {data:x?}, not {:x?}", self.expected);

        let mut mode = 0;
        self.api.cuThreadExchangeStreamCaptureMode(&mut mode)?;
        ensure!(mode == 0, "this thread's capture mode has become {mode}");
        ensure!(
            output(|now| self.api.cuCtxGetCurrent(now))? == self.context,
            "another context has become current"
        );
        Ok(data.iter().fold(finished, |digest, word| digest.rotate_left(5) ^ word))
    }

    pub fn close(self) -> Result<()> {
        match self.options.context {
            Context::Own => self.api.cuCtxDestroy_v2(self.context)?,
            Context::Reset => self.api.cuDevicePrimaryCtxReset_v2(self.options.device)?,
            Context::Primary | Context::Green => {
                let created = matches!(self.options.stream, Stream::NonBlocking | Stream::Blocking);
                for stream in self.sides.into_iter().chain(created.then_some(self.stream)) {
                    self.api.cuStreamDestroy_v2(stream)?;
                }
            }
        }
        self.green.map_or(Ok(()), Green::destroy)
    }
}

pub fn argument<T>(value: &T) -> *const std::ffi::c_void {
    ptr::from_ref(value).cast()
}

pub fn config(stream: Handle, attribute: &Attribute) -> LaunchConfig<'_> {
    let (grid, block) = ([BLOCKS, 1, 1], [THREADS, 1, 1]);
    LaunchConfig { grid, block, shared_bytes: 0, stream, attribute, attribute_count: 1 }
}
