//! Times kernels by the driver's own profiling. It is switched on for every queue, but only a program that
//! asked for it can tell.
//!
//! The unsafe functions are so in the same way as those of `calls`.

use std::ptr::null_mut;
use std::task::Poll;

use opencl3::command_queue::{
    CL_QUEUE_ON_DEVICE, CL_QUEUE_PROFILING_ENABLE, CL_QUEUE_PROPERTIES, CL_QUEUE_PROPERTIES_ARRAY,
};
use opencl3::error_codes::{CL_INVALID_VALUE, CL_PROFILING_INFO_NOT_AVAILABLE};
use opencl3::event::{CL_EVENT_COMMAND_QUEUE, CL_PROFILING_COMMAND_END, CL_PROFILING_COMMAND_START};
use opencl3::kernel::CL_KERNEL_FUNCTION_NAME;
use sched_core::backend::Marker;
use sched_core::clock::Nanos;
use sched_core::contain;
use sched_core::profile::{Profile, Stopwatch};

use super::driver::{Address, Driver, Handle, Status};
use super::event::Event;
use super::registry::{Asked, Registry};
use super::submit::{Enqueue, Events};
use crate::contained::Contained;
use crate::interpose::Site;

/// The room for a property's value, the place for it, and the place for its size.
type Answer = (usize, *mut u8, *mut usize);

/// The registry, if kernels are being timed.
#[inline]
pub fn registry(site: Site) -> Option<&'static Registry> {
    contain(|| Profile::is_wanted().then(|| Registry::at(site))?)?
}

pub unsafe fn create_queue(site: Site, flags: u64, real: &dyn Fn(u64) -> Address) -> Address {
    let Some(registry) = registry(site) else { return real(flags) };
    let changed = lacks_profiling(flags).then_some((&Asked::Flags, flags | CL_QUEUE_PROFILING_ENABLE));
    create(registry, flags, changed, real)
}

pub unsafe fn create_queue_from_list(
    site: Site,
    list: *const u64,
    real: &dyn Fn(*const u64) -> Address,
) -> Address {
    let Some(registry) = registry(site) else { return real(list) };
    let change = || {
        // SAFETY: the caller's promise.
        let (mut asked, changed) = unsafe { with_profiling(list) }?;
        // Some drivers report a list that has only its closing zero as empty. A trial queue shows what this one does.
        if let Asked::List(told) = &mut asked
            && told.len() == 1
            && let Address(trial @ 1..) = real(list)
        {
            let (driver, mut bytes) = (registry.driver, size_of::<u64>());
            // SAFETY: the queue is ours alone, and only the size is asked for.
            unsafe {
                driver.clGetCommandQueueInfo(trial, CL_QUEUE_PROPERTIES_ARRAY, 0, null_mut(), &mut bytes);
                driver.clReleaseCommandQueue(trial);
            }
            told.truncate(bytes / size_of::<u64>());
        }
        Some((asked, changed))
    };
    let changed = Contained::new(change);
    create(registry, list, changed.as_deref().map(|(asked, changed)| (asked, changed.as_ptr())), real)
}

pub unsafe fn describe_queue(
    site: Site,
    queue: Handle,
    name: u32,
    answer: Answer,
    real: &dyn Fn(Answer) -> Status,
) -> Status {
    match Contained::new(|| registry(site)?.profiled.get(&queue).map(|asked| asked.clone())) {
        // SAFETY: the caller's promise.
        Some(asked) => unsafe { describe(&asked, name, answer, real) },
        None => real(answer),
    }
}

pub unsafe fn read_event_time(site: Site, event: Handle, real: &dyn Fn() -> Status) -> Status {
    // SAFETY: the caller's promise.
    let is_hidden = registry(site).and_then(|registry| contain(|| unsafe { hides_times(registry, event) }));
    if is_hidden == Some(true) { Status(CL_PROFILING_INFO_NOT_AVAILABLE) } else { real() }
}

/// Whether a queue with these flags needs our help. The host enqueues nothing on a device's own queue.
fn lacks_profiling(flags: u64) -> bool {
    flags & (CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_ON_DEVICE) == 0
}

/// A list of properties as it is, and with profiling. `None` if it needs no change.
unsafe fn with_profiling(list: *const u64) -> Option<(Asked, Vec<u64>)> {
    // SAFETY: the driver demands pairs there, and then a zero.
    let asked = unsafe {
        let length = (!list.is_null()).then(|| (0..).step_by(2).find(|at| *list.add(*at) == 0)).flatten();
        length.map_or(Vec::new(), |length| std::slice::from_raw_parts(list, length + 1).to_vec())
    };
    let mut pairs: Vec<_> = asked.chunks_exact(2).map(|pair| [pair[0], pair[1]]).collect();
    match pairs.iter_mut().find(|[name, _]| *name == u64::from(CL_QUEUE_PROPERTIES)) {
        Some([_, flags]) if lacks_profiling(*flags) => *flags |= CL_QUEUE_PROFILING_ENABLE,
        Some(_) => return None,
        None => pairs.push([CL_QUEUE_PROPERTIES.into(), CL_QUEUE_PROFILING_ENABLE]),
    }
    Some((Asked::List(asked), [pairs.as_flattened(), &[0]].concat()))
}

/// Makes a queue with `changed` properties. If there are none, or the driver refuses, it gets the program's.
fn create<T>(
    registry: &Registry,
    own: T,
    changed: Option<(&Asked, T)>,
    real: &dyn Fn(T) -> Address,
) -> Address {
    let made = changed.map(|(asked, changed)| (real(changed), Some(asked))).filter(|(queue, _)| queue.0 != 0);
    let (queue, asked) = made.unwrap_or_else(|| (real(own), None));
    contain(|| match asked {
        Some(asked) => _ = registry.profiled.insert(queue.0, asked.clone()),
        None => _ = registry.profiled.remove(&queue.0),
    });
    queue
}

/// A property of a queue to which we added profiling, as it would have been without.
unsafe fn describe(asked: &Asked, name: u32, answer: Answer, real: &dyn Fn(Answer) -> Status) -> Status {
    let (room, value, size) = answer;
    // SAFETY: the driver demands `room` bytes at `value`, and a number at `size`, unless they are null.
    unsafe {
        match (name, asked) {
            (CL_QUEUE_PROPERTIES_ARRAY, Asked::List(list))
                if real((0, null_mut(), &mut 0)) == Status::SUCCESS =>
            {
                let bytes = size_of_val(list.as_slice());
                if !value.is_null() {
                    if room < bytes {
                        return Status(CL_INVALID_VALUE);
                    }
                    value.copy_from_nonoverlapping(list.as_ptr().cast(), bytes);
                }
                if !size.is_null() {
                    size.write_unaligned(bytes);
                }
                Status::SUCCESS
            }
            _ => {
                let (status, flags) = (real(answer), value.cast::<u64>());
                if name == CL_QUEUE_PROPERTIES && status == Status::SUCCESS && room >= 8 && !flags.is_null() {
                    flags.write_unaligned(flags.read_unaligned() & !CL_QUEUE_PROFILING_ENABLE);
                }
                status
            }
        }
    }
}

/// Whether `event` has times only because of us.
unsafe fn hides_times(registry: &Registry, event: Handle) -> bool {
    // SAFETY: the caller's promise, and the property is a handle.
    let queue = unsafe { registry.driver.info(Driver::clGetEventInfo, event, CL_EVENT_COMMAND_QUEUE) };
    queue.is_some_and(|queue: Handle| registry.profiled.contains_key(&queue))
}

/// Enqueues `kernel`. `submit` admits it, and then makes the call that it is given.
pub unsafe fn time(
    registry: &'static Registry,
    queue: Handle,
    kernel: Handle,
    real: Enqueue,
    submit: impl FnOnce(Enqueue) -> Status,
) -> Status {
    let Some(profile) = contain(Profile::get_or_start).flatten() else { return submit(real) };
    let has_room = contain(|| profile.make_room()) == Some(true);
    submit(&|(count, list, place): Events| {
        let mut own_event = 0;
        let place = if place.is_null() && has_room { &raw mut own_event } else { place };
        let status = real((count, list, place));
        // SAFETY: the driver has just accepted the kernel and written an event, to which the program has no
        // access yet.
        let add = || unsafe {
            let stopwatch = has_room.then(|| {
                if own_event == 0 {
                    registry.driver.clRetainEvent(*place);
                }
                Box::new(Timed { event: Event::new(registry.driver, *place), queue }) as _
            });
            profile.add(&name_of(registry.driver, kernel), stopwatch);
        };
        if status == Status::SUCCESS {
            contain(add);
        }
        status
    })
}

unsafe fn name_of(driver: &Driver, kernel: Handle) -> Vec<u8> {
    let mut bytes = 0;
    // SAFETY: the caller vouches for the kernel, and the driver writes no more than there is room for.
    unsafe {
        driver.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, 0, null_mut(), &mut bytes);
        let mut name = vec![0u8; bytes];
        driver.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, bytes, name.as_mut_ptr().cast(), null_mut());
        name.truncate(name.iter().position(|byte| *byte == 0).unwrap_or(bytes));
        name
    }
}

struct Timed {
    event: Event,
    queue: Handle,
}

impl Stopwatch for Timed {
    fn read(&self) -> Poll<Option<Nanos>> {
        if !self.event.is_done() {
            return Poll::Pending;
        }
        let [start, end] =
            [CL_PROFILING_COMMAND_START, CL_PROFILING_COMMAND_END].map(|name| self.event.time(name));
        Poll::Ready(start.zip(end).and_then(|(start, end)| end.checked_sub(start)))
    }

    fn queue(&self) -> usize {
        self.queue
    }
}
