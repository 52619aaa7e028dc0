//! Huawei's ACL. There is no portable way to build a kernel for it, so the work is a product of matrices from
//! CANN's own operators, and a round is one row of it.

use std::cell::Cell;
use std::ffi::{c_char, c_int};
use std::ptr::{null, null_mut};

use anyhow::{Context, Result, ensure};
use sched_core::model::DeviceId;

use super::library::{Handle, Library, output, text_at};
use super::queue::Queue;
use crate::doctor::protocol::{Api, Capacity, DeviceInfo, DriverInfo, Seen};

/// The side of the square matrix, and of the one for a kernel that is all but empty.
const SIDE: i64 = 8192;
const TINY_SIDE: i64 = 16;
/// Half a gibibyte of rows. More rounds than this take several products.
const MOST_ROWS: u32 = 32768;
const ELEMENT_BYTES: usize = 2;
/// `ACL_FLOAT16`
const FLOAT16: c_int = 1;
/// `ACL_FORMAT_ND`
const PLAIN_FORMAT: c_int = 2;
/// `ACL_MEM_MALLOC_HUGE_FIRST`
const HUGE_PAGES_FIRST: c_int = 0;
/// `ACL_HBM_MEM`
const HBM: c_int = 1;

fn load() -> Result<Option<Library>> {
    Library::load("libascendcl.so", |_, _| None)
}

fn start() -> Result<Library> {
    let runtime = load()?.context("the runtime has gone")?;
    // SAFETY: it needs no file of settings.
    unsafe { call!(runtime, aclInit(null() => *const c_char)) }.map(|()| runtime)
}

pub fn drivers() -> Result<Vec<DriverInfo>> {
    let Some(runtime) = load()? else { return Ok(Vec::new()) };
    let [mut major, mut minor, mut patch] = [0; 3];
    // SAFETY: the out-parameters are valid.
    let known = unsafe {
        call!(runtime, aclrtGetVersion(
            &mut major => *mut c_int, &mut minor => *mut c_int, &mut patch => *mut c_int
        ))
    };
    let version = known.ok().map(|()| format!("{major}.{minor}.{patch}"));
    Ok(vec![DriverInfo { name: Api::Ascend.name().into(), version }])
}

/// How many devices there are, and the name that all have.
fn count(runtime: Library) -> Result<(u32, String)> {
    let mut count = 0;
    // SAFETY: the out-parameter is valid, and the name is null or a static C string.
    let name = unsafe {
        call!(runtime, aclrtGetDeviceCount(&mut count => *mut u32))?;
        call!(runtime, aclrtGetSocName() -> *const c_char).ok().and_then(|name| text_at(name))
    };
    Ok((count, name.unwrap_or_else(|| "unnamed NPU".into())))
}

pub fn devices(_driver: usize) -> Result<Vec<DeviceInfo>> {
    let (count, name) = count(start()?)?;
    Ok(vec![DeviceInfo { name, ..DeviceInfo::default() }; count as usize])
}

pub fn visible() -> Result<Vec<Seen>> {
    let runtime = start()?;
    let ((count, name), list) =
        (count(runtime)?, std::env::var("ASCEND_RT_VISIBLE_DEVICES").unwrap_or_default());
    // SAFETY: each out-parameter is as long as the runtime needs.
    let identify = |device| unsafe {
        DeviceId::of_ascend(
            output(|uuid| call!(runtime, aclrtDeviceGetUuid(device => c_int, uuid => *mut [u8; 16]))),
            (device, &list),
            |from| {
                output(|to| call!(runtime, aclrtGetLogicDevIdByUserDevId(from => c_int, to => *mut c_int)))
            },
            |from| output(|to| call!(runtime, aclrtGetPhyDevIdByLogicDevId(from => c_int, to => *mut c_int))),
        )
    };
    let describe = |device| Seen { id: identify(device).0, name: name.clone(), ..Seen::default() };
    Ok((0..count.try_into()?).map(describe).collect())
}

struct Products {
    runtime: Library,
    operators: Library,
    stream: Handle,
    /// The memory of the rows, the square and the result.
    matrices: [Handle; 3],
    /// The largest workspace so far, and its size. Earlier ones may still be in use.
    workspace: Cell<(Handle, u64)>,
}

fn allocate(runtime: Library, bytes: usize) -> Result<Handle> {
    let mut memory = null_mut();
    // SAFETY: the out-parameter is valid.
    unsafe {
        call!(runtime, aclrtMalloc(&mut memory => *mut Handle, bytes => usize, HUGE_PAGES_FIRST => c_int))
    }
    .map(|()| memory)
}

pub fn open(_driver: usize, device: usize) -> Result<Box<dyn Queue>> {
    let (runtime, device, mut stream) = (start()?, device.try_into()?, null_mut());
    let operators = Library::load("libopapi.so", |_, _| None)?.context("there is no libopapi.so")?;
    // SAFETY: the out-parameter is valid.
    unsafe {
        call!(runtime, aclrtSetDevice(device => c_int))?;
        call!(runtime, aclrtCreateStream(&mut stream => *mut Handle))?;
    }
    // What is in them does not matter.
    let matrix = |rows| allocate(runtime, rows * SIDE as usize * ELEMENT_BYTES);
    let matrices = [matrix(MOST_ROWS as usize)?, matrix(SIDE as usize)?, matrix(MOST_ROWS as usize)?];
    Ok(Box::new(Products { runtime, operators, stream, matrices, workspace: Cell::new((null_mut(), 0)) }))
}

impl Products {
    fn tensor(&self, memory: Handle, shape: [i64; 2]) -> Result<Handle> {
        let strides = [shape[1], 1];
        // SAFETY: the arrays have two numbers each, which it copies, and the memory has room for that shape.
        let tensor = unsafe {
            call!(self.operators, aclCreateTensor(
                shape.as_ptr() => *const i64, 2 => u64, FLOAT16 => c_int, strides.as_ptr() => *const i64,
                0 => i64,
                PLAIN_FORMAT => c_int, shape.as_ptr() => *const i64, 2 => u64, memory => Handle
            ) -> Handle)
        }?;
        ensure!(!tensor.is_null(), "aclCreateTensor failed");
        Ok(tensor)
    }

    fn multiply(&self, rows: i64, side: i64) -> Result<()> {
        let [left, right, result] = self.matrices;
        let (left, right, result) = (
            self.tensor(left, [rows, side])?,
            self.tensor(right, [side, side])?,
            self.tensor(result, [rows, side])?,
        );
        let (mut bytes, mut executor) = (0, null_mut());
        // SAFETY: the out-parameters are valid, the workspace is large enough, and a launch is done with its
        // tensors when it returns.
        unsafe {
            call!(self.operators, aclnnMatmulGetWorkspaceSize(
                left => Handle, right => Handle, result => Handle, 0 => i8, &mut bytes => *mut u64,
                &mut executor => *mut Handle
            ))?;
            if bytes > self.workspace.get().1 {
                self.workspace.set((allocate(self.runtime, 2 * bytes as usize)?, 2 * bytes));
            }
            let workspace = self.workspace.get().0;
            call!(self.operators, aclnnMatmul(
                workspace => Handle, bytes => u64, executor => Handle, self.stream => Handle
            ))?;
            [left, right, result]
                .into_iter()
                .try_for_each(|tensor| call!(self.operators, aclDestroyTensor(tensor => Handle)))
        }
    }
}

impl Queue for Products {
    fn launch(&self, rounds: u32) -> Result<()> {
        if rounds == 0 {
            return self.multiply(1, TINY_SIDE);
        }
        let mut firsts = (0..rounds).step_by(MOST_ROWS as usize);
        firsts.try_for_each(|first| self.multiply((rounds - first).min(MOST_ROWS).into(), SIDE))
    }

    fn finish(&self) -> Result<()> {
        // SAFETY: the stream is of the current device.
        unsafe { call!(self.runtime, aclrtSynchronizeStream(self.stream => Handle)) }
    }

    fn allocate(&self, bytes: usize) -> Result<()> {
        allocate(self.runtime, bytes).map(drop)
    }

    fn capacity(&self) -> Result<Capacity> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the out-parameters are valid.
        unsafe {
            call!(self.runtime, aclrtGetMemInfo(HBM => c_int, &mut free => *mut usize, &mut total => *mut usize))
        }?;
        // A chip may have no memory of that kind.
        let known = |bytes: usize| (total > 0).then_some(bytes as u64);
        Ok(Capacity { total: known(total), free: known(free) })
    }
}
