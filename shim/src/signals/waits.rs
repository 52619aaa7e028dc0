//! The signals that a program waits for, or reads from a descriptor. These calls are cancellation points, so no frame
//! here has anything to drop.

use std::ffi::{c_int, c_void};
use std::mem::{self, transmute};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use libc::{FILE, iovec, siginfo_t, signalfd_siginfo, sigset_t, timespec};
use sched_core::os;

use super::sender::Sender;
use crate::interpose::Next;

/// Whether the program has made a signal descriptor, and the device of the kernel's file system for those.
static HAS_DESCRIPTOR: AtomicBool = AtomicBool::new(false);
static DEVICE: AtomicU64 = AtomicU64::new(0);

/// Runs `wait` with a place for the signal's details, which is the caller's if it has one.
unsafe fn noting(info: *mut siginfo_t, wait: impl FnOnce(*mut siginfo_t) -> c_int) -> c_int {
    // SAFETY: all zeros is valid, and a wait that has succeeded has filled in its place.
    unsafe {
        let mut own = mem::zeroed();
        let info = if info.is_null() { &raw mut own } else { info };
        let signal = wait(info);
        if signal > 0 {
            Sender::of(&*info).note(signal);
        }
        signal
    }
}

unsafe fn wait_for_info(next: &Next, set: *const sigset_t, info: *mut siginfo_t) -> c_int {
    type Wait = unsafe extern "C-unwind" fn(*const sigset_t, *mut siginfo_t) -> c_int;
    // SAFETY: the caller's arguments, for the function that it means to call.
    unsafe { noting(info, |info| transmute::<usize, Wait>(next.address())(set, info)) }
}

unsafe fn wait_until(
    next: &Next,
    set: *const sigset_t,
    info: *mut siginfo_t,
    timeout: *const timespec,
) -> c_int {
    type Wait = unsafe extern "C-unwind" fn(*const sigset_t, *mut siginfo_t, *const timespec) -> c_int;
    // SAFETY: the caller's arguments, for the function that it means to call.
    unsafe { noting(info, |info| transmute::<usize, Wait>(next.address())(set, info, timeout)) }
}

/// The real `sigwait` does not tell the sender. It is this loop.
unsafe fn wait_for_number(_: &Next, set: *const sigset_t, number: *mut c_int) -> c_int {
    // SAFETY: the caller's set and place, and this thread's `errno`.
    unsafe {
        loop {
            match (wait_for_info(&sigwaitinfo::NEXT, set, std::ptr::null_mut()), *libc::__errno_location()) {
                (-1, libc::EINTR) => {}
                (-1, error) => return error,
                (signal, _) => {
                    number.write(signal);
                    return 0;
                }
            }
        }
    }
}

/// The device of the file system that `descriptor` is in.
fn device_of(descriptor: c_int) -> Option<u64> {
    // SAFETY: all zeros is valid, and the call takes any number.
    os::unnoticed(|| unsafe {
        let mut found: libc::stat = mem::zeroed();
        (libc::fstat(descriptor, &mut found) == 0).then_some(found.st_dev)
    })
}

unsafe fn make_descriptor(next: &Next, old: c_int, set: *const sigset_t, flags: c_int) -> c_int {
    type Signalfd = unsafe extern "C" fn(c_int, *const sigset_t, c_int) -> c_int;
    // SAFETY: the caller's arguments, for the function that it means to call.
    let descriptor = unsafe { transmute::<usize, Signalfd>(next.address())(old, set, flags) };
    if let Some(device) = device_of(descriptor) {
        DEVICE.store(device, Relaxed);
        HAS_DESCRIPTOR.store(true, Relaxed);
    }
    descriptor
}

/// Descriptors are copied and closed in many ways, so we do not follow them. What was read shows whether it is signals.
#[inline]
unsafe fn after_read(length: isize, descriptor: impl Fn() -> c_int, buffer: impl FnOnce() -> iovec) -> isize {
    const RECORD: usize = size_of::<signalfd_siginfo>();
    if HAS_DESCRIPTOR.load(Relaxed) && length > 0 && length.cast_unsigned().is_multiple_of(RECORD) {
        let iovec { iov_base, iov_len } = buffer();
        // SAFETY: the call has just written these bytes, and any are a valid record.
        let record = |index| unsafe { iov_base.cast::<signalfd_siginfo>().add(index).read_unaligned() };
        let records = (0..iov_len.min(length.cast_unsigned()) / RECORD).map(record);
        for record in
            records.take_while(|record| (1..=64).contains(&record.ssi_signo) && record.ssi_errno == 0)
        {
            if device_of(os::unnoticed(&descriptor)) != Some(DEVICE.load(Relaxed)) {
                break;
            }
            Sender::new(record.ssi_code, record.ssi_pid).note(record.ssi_signo.cast_signed());
        }
    }
    length
}

#[inline]
unsafe fn read_plain(next: &Next, descriptor: c_int, buffer: *mut c_void, room: usize) -> isize {
    type Read = unsafe extern "C-unwind" fn(c_int, *mut c_void, usize) -> isize;
    // SAFETY: the caller's arguments, for the function that it means to call.
    unsafe {
        let length = transmute::<usize, Read>(next.address())(descriptor, buffer, room);
        after_read(length, || descriptor, || iovec { iov_base: buffer, iov_len: room })
    }
}

unsafe fn read_checked(
    next: &Next,
    descriptor: c_int,
    buffer: *mut c_void,
    room: usize,
    size: usize,
) -> isize {
    type Read = unsafe extern "C-unwind" fn(c_int, *mut c_void, usize, usize) -> isize;
    // SAFETY: the caller's arguments, for the function that it means to call.
    unsafe {
        let length = transmute::<usize, Read>(next.address())(descriptor, buffer, room, size);
        after_read(length, || descriptor, || iovec { iov_base: buffer, iov_len: room })
    }
}

unsafe fn read_scattered(next: &Next, descriptor: c_int, buffers: *const iovec, count: c_int) -> isize {
    type Read = unsafe extern "C-unwind" fn(c_int, *const iovec, c_int) -> isize;
    // SAFETY: the caller's arguments, for the function that it means to call. If it has read anything, there is a buffer.
    unsafe {
        let length = transmute::<usize, Read>(next.address())(descriptor, buffers, count);
        after_read(length, || descriptor, || buffers.read())
    }
}

/// The C library's streams read past our `read`.
unsafe fn read_stream(
    next: &Next,
    buffer: *mut c_void,
    size: usize,
    count: usize,
    stream: *mut FILE,
) -> usize {
    type Read = unsafe extern "C-unwind" fn(*mut c_void, usize, usize, *mut FILE) -> usize;
    // SAFETY: the caller's arguments, for the function that it means to call.
    unsafe {
        after_items(
            buffer,
            size,
            transmute::<usize, Read>(next.address())(buffer, size, count, stream),
            stream,
        )
    }
}

unsafe fn read_stream_checked(
    next: &Next,
    buffer: *mut c_void,
    room: usize,
    size: usize,
    count: usize,
    stream: *mut FILE,
) -> usize {
    type Read = unsafe extern "C-unwind" fn(*mut c_void, usize, usize, usize, *mut FILE) -> usize;
    // SAFETY: the caller's arguments, for the function that it means to call.
    unsafe {
        after_items(
            buffer,
            size,
            transmute::<usize, Read>(next.address())(buffer, room, size, count, stream),
            stream,
        )
    }
}

#[inline]
unsafe fn after_items(buffer: *mut c_void, size: usize, count: usize, stream: *mut FILE) -> usize {
    let length = size * count;
    // SAFETY: so much has just been read from the stream.
    unsafe {
        after_read(
            length.cast_signed(),
            || libc::fileno(stream),
            || iovec { iov_base: buffer, iov_len: length },
        )
    };
    count
}

exports! {
    wait_for_number fn sigwait(set: *const sigset_t, number: *mut c_int) -> c_int;
    wait_for_info fn sigwaitinfo(set: *const sigset_t, info: *mut siginfo_t) -> c_int;
    wait_until fn sigtimedwait(set: *const sigset_t, info: *mut siginfo_t, timeout: *const timespec) -> c_int;
    make_descriptor fn signalfd(old: c_int, set: *const sigset_t, flags: c_int) -> c_int;
    read_plain fn read(descriptor: c_int, buffer: *mut c_void, room: usize) -> isize;
    read_checked fn __read_chk(descriptor: c_int, buffer: *mut c_void, room: usize, size: usize) -> isize;
    read_stream fn fread | fread_unlocked(buffer: *mut c_void, size: usize, count: usize, stream: *mut FILE) -> usize;
    read_stream_checked fn __fread_chk(
        buffer: *mut c_void, room: usize, size: usize, count: usize, stream: *mut FILE
    ) -> usize;
    read_scattered fn readv(descriptor: c_int, buffers: *const iovec, count: c_int) -> isize;
}
