//! `cuGetProcAddress`.

use std::ffi::{CStr, c_char};
use std::ptr;

use standin_device::status::{Error, Result, require};

use super::{
    Out, allocation, bindings, context, launch, mappings, memory, pointers, pools, put, sharing, stream,
    timing,
};
use crate::settings::SETTINGS;

const VERSION: i32 = 13000;
const PER_THREAD_FLAG: u64 = 2;

const FOUND: u32 = 0;
const NO_SUCH_NAME: u32 = 1;
const VERSION_TOO_OLD: u32 = 2;

/// # Safety
/// `name` must be null or a C string.
unsafe fn look_up(name: *const c_char, version: i32, flags: u64) -> Result<(*const (), u32)> {
    require(!name.is_null() && version <= VERSION && flags <= PER_THREAD_FLAG, Error::InvalidValue)?;
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    let all = [
        ENTRIES,
        allocation::ENTRIES,
        bindings::ENTRIES,
        mappings::ENTRIES,
        pointers::ENTRIES,
        pools::ENTRIES,
        sharing::ENTRIES,
        context::ENTRIES,
        launch::ENTRIES,
        memory::ENTRIES,
        stream::ENTRIES,
        timing::ENTRIES,
    ];
    let named: Vec<_> =
        all.into_iter().flatten().filter(|e| e.symbol.split('_').next() == Some(&name)).collect();
    if named.is_empty() || (SETTINGS.no_wait_value && name == "cuStreamWaitValue32") {
        return Ok((ptr::null(), NO_SUCH_NAME));
    }
    Ok(match named.iter().filter(|entry| entry.since <= version).max_by_key(|entry| entry.since) {
        Some(entry) if flags == PER_THREAD_FLAG => (entry.forms[entry.forms.len() - 1], FOUND),
        Some(entry) => (entry.forms[0], FOUND),
        None => (ptr::null(), VERSION_TOO_OLD),
    })
}

entries! {
    2020 fn cuDriverGetVersion(version: Out<i32>) {
        put(version, VERSION)
    }
    11030 fn cuGetProcAddress(name: *const c_char, function: Out<*const ()>, version: i32, flags: u64) {
        // SAFETY: the name is a C string.
        let (address, outcome) = unsafe { look_up(name, version, flags) }?;
        put(function, address)?;
        require(outcome == FOUND, Error::NotFound)
    }
    12000 fn cuGetProcAddress_v2(
        name: *const c_char, function: Out<*const ()>, version: i32, flags: u64, status: Out<u32>
    ) {
        // SAFETY: the name is a C string.
        let (address, outcome) = unsafe { look_up(name, version, flags) }?;
        _ = put(status, outcome);
        put(function, address)
    }
}
