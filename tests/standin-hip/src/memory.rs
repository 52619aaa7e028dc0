//! Signals, freeing, copies and fills.

use std::collections::BTreeSet;
use std::sync::Mutex;

use standin_device::capture::exchange_mode;
use standin_device::command::{Address, Command};
use standin_device::handles::Handle;
use standin_device::memory::Returns::{AtOnce, WhenDone};
use standin_device::memory::{allocate_host, copy, fill, free};
use standin_device::pools::release_idle;
use standin_device::status::{Error, Out, Result, require};
use standin_device::streams;

use crate::allocation::{allocate, make};
use crate::device::is_flawed;

const SIGNAL_MEMORY: u32 = 2;
const RELAXED: u32 = 2;
const LAST_FLAG: u32 = 4;

/// The only memory for which a stream can wait.
static SIGNALS: Mutex<BTreeSet<Address>> = Mutex::new(BTreeSet::new());

fn create_signal() -> Result<Address> {
    let at = allocate_host(8)?;
    SIGNALS.lock().unwrap().insert(at);
    // A signal does not start at zero.
    Command::WriteValue { at, value: 1 }.finish();
    Ok(at)
}

/// In ROCm 5 and 6, `hipExtMallocWithFlags` does not look at captures. With `sticky-error` it does.
fn allocate_in_any_mode(bytes: usize) -> Result<Address> {
    if is_flawed("sticky-error") {
        return allocate(bytes);
    }
    let mut mode = RELAXED;
    exchange_mode(Some(&mut mode))?;
    let at = allocate(bytes);
    exchange_mode(Some(&mut mode)).and(at)
}

fn release(at: Address) -> Result {
    SIGNALS.lock().unwrap().remove(&at);
    if at == 0 { Ok(()) } else { free(at, Error::InvalidValue).and_then(|()| release_idle()) }
}

entries! {
    fn hipHostMalloc(at: Out<Address>, bytes: usize, _flags: u32) { make(at, || allocate_host(bytes)) }
    fn hipExtMallocWithFlags(out: Out<Address>, bytes: usize, flags: u32) {
        require(flags <= LAST_FLAG && (flags != SIGNAL_MEMORY || bytes == 8), Error::InvalidValue)?;
        make(out, || if flags == SIGNAL_MEMORY { create_signal() } else { allocate_in_any_mode(bytes) })
    }
    fn hipFree(at: Address) { release(at) }
    fn hipHostFree(at: Address) { release(at) }

    fn hipMemcpy | hipMemcpy_spt(to: Address, from: Address, bytes: usize, _kind: u32) as named {
        copy(to, from, bytes, named(0), WhenDone)
    }
    fn hipMemcpyWithStream(to: Address, from: Address, bytes: usize, _kind: u32, stream: Handle) as named {
        copy(to, from, bytes, named(stream), WhenDone)
    }
    fn hipMemcpyAsync | hipMemcpyAsync_spt(
        to: Address, from: Address, bytes: usize, _kind: u32, stream: Handle
    ) as named {
        copy(to, from, bytes, named(stream), AtOnce)
    }
    fn hipMemset | hipMemset_spt(to: Address, value: i32, count: usize) as named {
        fill(to, &[value as u8], count, named(0))
    }
    fn hipMemsetAsync | hipMemsetAsync_spt(to: Address, value: i32, count: usize, stream: Handle) as named {
        fill(to, &[value as u8], count, named(stream))
    }

    fn hipStreamWaitValue32(stream: Handle, at: Address, value: u32, relation: u32, mask: u32) as named {
        require(!is_flawed("no-wait-value") && mask == u32::MAX, Error::NotSupported)?;
        require(relation <= 3 && SIGNALS.lock().unwrap().contains(&at), Error::InvalidValue)?;
        streams::submit_on_word(named(stream), at, Command::WaitValue { at, value, relation })
    }
    fn hipStreamWriteValue32(stream: Handle, at: Address, value: u32, _flags: u32) as named {
        streams::submit_on_word(named(stream), at, Command::WriteValue { at, value })
    }
}
