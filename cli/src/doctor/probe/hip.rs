//! AMD's HIP. Its run-time compiler builds the kernels for the device at hand.

use std::ffi::{c_char, c_int, c_uint};
use std::ptr::{null, null_mut};

use anyhow::{Context, Result};
use sched_core::model::{DeviceId, Pci};

use super::library::{Handle, Library, output, text_at, text_in};
use super::queue::{ITEMS_PER_UNIT, Queue};
use super::stream::Stream;
use crate::doctor::protocol::{Api, DeviceInfo, DriverInfo, Seen};
use crate::text;

const SOURCE: &str = concat!(include_str!("kernels.hip"), "\0");
const FOLDERS: [&str; 2] = ["", "/opt/rocm/lib/"];
const RELEASES: [&str; 4] = [".7", ".6", ".5", ""];
/// `hipDeviceAttributeMultiprocessorCount`
const MULTIPROCESSOR_COUNT: c_int = 63;
/// `hipErrorNoDevice`
const NO_DEVICE: c_uint = 100;

/// The runtime, and the file of its compiler.
fn load() -> Result<Option<(Library, String)>> {
    // SAFETY: it takes any status, and gives a static C string.
    let name = |runtime: Library, status| unsafe {
        text_at(call!(runtime, hipGetErrorName(status => c_uint) -> *const c_char).ok()?)
    };
    for (folder, release) in FOLDERS.into_iter().flat_map(|folder| RELEASES.map(|release| (folder, release)))
    {
        if let Some(runtime) = Library::load(&format!("{folder}libamdhip64.so{release}"), name)? {
            return Ok(Some((runtime, format!("{folder}libhiprtc.so{release}"))));
        }
    }
    Ok(None)
}

pub fn drivers() -> Result<Vec<DriverInfo>> {
    let Some((runtime, _)) = load()? else { return Ok(Vec::new()) };
    let mut number = 0;
    // SAFETY: the out-parameter is valid.
    let known = unsafe { call!(runtime, hipRuntimeGetVersion(&mut number => *mut c_int)) };
    let version = known.ok().map(|()| format!("{}.{}", number / 10_000_000, number / 100_000 % 100));
    Ok(vec![DriverInfo { name: Api::Hip.name().into(), version }])
}

pub fn devices(_driver: usize) -> Result<Vec<DeviceInfo>> {
    let ((runtime, _), mut count) = (load()?.context("the runtime has gone")?, 0);
    // SAFETY: the out-parameter is valid.
    unsafe { call!(runtime, hipGetDeviceCount(&mut count => *mut c_int)) }?;
    Ok((0..count).map(|device| DeviceInfo { name: name(runtime, device), ..DeviceInfo::default() }).collect())
}

fn name(runtime: Library, device: c_int) -> String {
    let mut name = [0; 256];
    // SAFETY: the runtime writes no more than it is told there is room for.
    let _ = unsafe {
        call!(runtime, hipDeviceGetName(name.as_mut_ptr() => *mut u8, 255 => c_int, device => c_int))
    };
    text_in(&name).filter(|name| !name.is_empty()).unwrap_or_else(|| "unnamed GPU".into())
}

pub fn visible() -> Result<Vec<Seen>> {
    let ((runtime, _), mut count) = (load()?.context("there is no runtime")?, 0);
    // SAFETY: the out-parameter is valid.
    match unsafe { call!(runtime, ["hipGetDeviceCount"](&mut count => *mut c_int) -> c_uint) }? {
        NO_DEVICE => return Ok(Vec::new()),
        status => runtime.check("hipGetDeviceCount", status)?,
    }
    // SAFETY: each out-parameter is as long as the runtime needs or is told.
    let describe = |device| unsafe {
        let uuid = output(|uuid| call!(runtime, hipDeviceGetUuid(uuid => *mut [u8; 16], device => c_int)));
        let pci = output(
            |text| call!(runtime, hipDeviceGetPCIBusId(text => *mut [u8; 32], 32 => c_int, device => c_int)),
        );
        Seen {
            id: DeviceId::of_hip(uuid, pci.and_then(|text| Pci::parse(&text))).0,
            name: name(runtime, device),
            total: output(|bytes| call!(runtime, hipDeviceTotalMem(bytes => *mut u64, device => c_int))),
            free: None,
        }
    };
    Ok((0..count).map(describe).collect())
}

/// The code object for the current device.
fn compile(compiler: Library) -> Result<Vec<u8>> {
    let (mut program, mut bytes) = (null_mut(), 0);
    // SAFETY: the out-parameters are valid, the texts end with a NUL, and each buffer has the size asked for.
    unsafe {
        call!(compiler, hiprtcCreateProgram(
            &mut program => *mut Handle, SOURCE.as_ptr() => *const u8,
            c"kernels.hip".as_ptr() => *const c_char,
            0 => c_int, null() => *const Handle, null() => *const Handle
        ))?;
        let options = [c"-O2".as_ptr()];
        if let Err(error) = call!(compiler, hiprtcCompileProgram(
            program => Handle, 1 => c_int, options.as_ptr() => *const *const c_char
        )) {
            let _ = call!(compiler, hiprtcGetProgramLogSize(program => Handle, &mut bytes => *mut usize));
            let mut log = vec![0; bytes + 1];
            let _ = call!(compiler, hiprtcGetProgramLog(program => Handle, log.as_mut_ptr() => *mut u8));
            return Err(error.context(format!(
                "cannot build a kernel: {}",
                text::fit(&text_in(&log).unwrap_or_default(), 300)
            )));
        }
        call!(compiler, hiprtcGetCodeSize(program => Handle, &mut bytes => *mut usize))?;
        let mut code = vec![0; bytes];
        call!(compiler, hiprtcGetCode(program => Handle, code.as_mut_ptr() => *mut u8)).map(|()| code)
    }
}

pub fn open(_driver: usize, device: usize) -> Result<Box<dyn Queue>> {
    let ((driver, compiler), device) = (load()?.context("the runtime has gone")?, device.try_into()?);
    // Early releases have the compiler in the runtime.
    let compiler = Library::load(&compiler, |_, _| None)?.unwrap_or(driver);
    let ([mut module, mut empty, mut churn], mut units, mut data) = ([null_mut(); 3], 1, 0);
    // SAFETY: the out-parameters are valid, each handle comes from the call before, and the code is never freed.
    let items = unsafe {
        call!(driver, hipSetDevice(device => c_int))?;
        let _ = call!(driver, hipDeviceGetAttribute(
            &mut units => *mut c_int, MULTIPROCESSOR_COUNT => c_int, device => c_int
        ));
        let (code, items) = (compile(compiler)?.leak(), units.max(1) as usize * ITEMS_PER_UNIT);
        call!(driver, hipModuleLoadData(&mut module => *mut Handle, code.as_ptr() => *const u8))?;
        for (function, name) in [(&mut empty, c"empty".as_ptr()), (&mut churn, c"churn".as_ptr())] {
            call!(driver, hipModuleGetFunction(
                function => *mut Handle, module => Handle, name => *const c_char
            ))?;
        }
        call!(driver, hipMalloc(&mut data => *mut u64, 4 * (items + 1) => usize))?;
        items
    };
    let (launch, synchronize) = ("hipModuleLaunchKernel", "hipStreamSynchronize");
    let (allocate, memory_info) = ("hipMalloc", "hipMemGetInfo");
    Ok(Box::new(Stream { driver, launch, synchronize, allocate, memory_info, empty, churn, items, data }))
}
