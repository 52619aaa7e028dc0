//! Preloaded last, this is the `ioctl` that others forward to. It hands calls on the stand-in driver's
//! descriptor back to that driver, and all others to the kernel.

use std::ffi::{c_int, c_ulong, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;

type Handler = unsafe extern "C" fn(request: u32, argument: *mut c_void) -> c_int;

static HANDLER: OnceLock<Handler> = OnceLock::new();
static SERVED: AtomicI32 = AtomicI32::new(-1);

/// Has `handler` answer every later `ioctl` on `descriptor`, and on no other.
#[unsafe(no_mangle)]
extern "C" fn standin_serve(descriptor: c_int, handler: Handler) {
    HANDLER.get_or_init(|| handler);
    SERVED.store(descriptor, SeqCst);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(descriptor: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    // SAFETY: the caller passes the argument that its request calls for.
    unsafe {
        match HANDLER.get() {
            Some(handler) if SERVED.load(SeqCst) == descriptor => handler(request as u32, argument),
            _ => libc::syscall(libc::SYS_ioctl, descriptor, request, argument) as c_int,
        }
    }
}
