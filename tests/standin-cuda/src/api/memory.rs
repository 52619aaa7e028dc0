//! The host's memory, copies and fills.

use standin_device::command::Address;
use standin_device::handles::Handle;
use standin_device::memory::Returns::{AtOnce, WhenDone};
use standin_device::memory::{self, allocate_host, copy, fill, free, register};
use standin_device::status::Error;

use super::far_copies::{check_named, check_plain};
use super::{Out, make, put};

entries! {
    2020 fn cuMemHostAlloc(at: Out<Address>, bytes: usize, _flags: u32) { make(at, || allocate_host(bytes)) }
    6050 fn cuMemHostRegister_v2(at: Address, bytes: usize, _flags: u32) { register(at, bytes) }
    2000 fn cuMemFreeHost(at: Address) { free(at, Error::InvalidValue) }
    4000 fn cuMemHostUnregister(at: Address) { free(at, Error::NotRegistered) }
    3020 fn cuMemHostGetDevicePointer_v2(on_device: Out<Address>, at: Address, _flags: u32) {
        put(on_device, memory::on_device(at)?)
    }

    4000 fn cuMemcpy, cuMemcpy_ptds as named(to: Address, from: Address, bytes: usize) {
        check_plain([to, from])?;
        copy(to, from, bytes, named(0), WhenDone)
    }
    3020 fn cuMemcpyHtoD_v2, cuMemcpyHtoD_v2_ptds as named(to: Address, from: Address, bytes: usize) {
        copy(to, from, bytes, named(0), WhenDone)
    }
    3020 fn cuMemcpyDtoH_v2, cuMemcpyDtoH_v2_ptds as named(to: Address, from: Address, bytes: usize) {
        copy(to, from, bytes, named(0), WhenDone)
    }
    3020 fn cuMemcpyDtoD_v2, cuMemcpyDtoD_v2_ptds as named(to: Address, from: Address, bytes: usize) {
        check_plain([to, from])?;
        copy(to, from, bytes, named(0), AtOnce)
    }
    4000 fn cuMemcpyAsync, cuMemcpyAsync_ptsz as named(to: Address, from: Address, bytes: usize, stream: Handle) {
        check_plain([to, from])?;
        copy(to, from, bytes, named(stream), AtOnce)
    }
    3020 fn cuMemcpyHtoDAsync_v2, cuMemcpyHtoDAsync_v2_ptsz as named(
        to: Address, from: Address, bytes: usize, stream: Handle
    ) {
        copy(to, from, bytes, named(stream), AtOnce)
    }
    3020 fn cuMemcpyDtoHAsync_v2, cuMemcpyDtoHAsync_v2_ptsz as named(
        to: Address, from: Address, bytes: usize, stream: Handle
    ) {
        copy(to, from, bytes, named(stream), AtOnce)
    }
    3020 fn cuMemcpyDtoDAsync_v2, cuMemcpyDtoDAsync_v2_ptsz as named(
        to: Address, from: Address, bytes: usize, stream: Handle
    ) {
        check_plain([to, from])?;
        copy(to, from, bytes, named(stream), AtOnce)
    }
    4000 fn cuMemcpyPeer, cuMemcpyPeer_ptds as named(to: Address, its: Handle, from: Address, own: Handle, bytes: usize) {
        check_named([(to, its), (from, own)])?;
        copy(to, from, bytes, named(0), AtOnce)
    }
    4000 fn cuMemcpyPeerAsync, cuMemcpyPeerAsync_ptsz as named(
        to: Address, its: Handle, from: Address, own: Handle, bytes: usize, stream: Handle
    ) {
        check_named([(to, its), (from, own)])?;
        copy(to, from, bytes, named(stream), AtOnce)
    }

    3020 fn cuMemsetD8_v2, cuMemsetD8_v2_ptds as named(to: Address, value: u8, count: usize) {
        fill(to, &[value], count, named(0))
    }
    3020 fn cuMemsetD16_v2, cuMemsetD16_v2_ptds as named(to: Address, value: u16, count: usize) {
        fill(to, &value.to_ne_bytes(), count, named(0))
    }
    3020 fn cuMemsetD32_v2, cuMemsetD32_v2_ptds as named(to: Address, value: u32, count: usize) {
        fill(to, &value.to_ne_bytes(), count, named(0))
    }
    3020 fn cuMemsetD8Async, cuMemsetD8Async_ptsz as named(to: Address, value: u8, count: usize, stream: Handle) {
        fill(to, &[value], count, named(stream))
    }
    3020 fn cuMemsetD16Async, cuMemsetD16Async_ptsz as named(to: Address, value: u16, count: usize, stream: Handle) {
        fill(to, &value.to_ne_bytes(), count, named(stream))
    }
    3020 fn cuMemsetD32Async, cuMemsetD32Async_ptsz as named(to: Address, value: u32, count: usize, stream: Handle) {
        fill(to, &value.to_ne_bytes(), count, named(stream))
    }
}
