//! The default stream of CUDA or HIP, whose launches look alike.

use std::ffi::{c_uint, c_void};
use std::ptr;

use anyhow::Result;

use super::library::{Handle, Library};
use super::queue::Queue;
use crate::doctor::protocol::Capacity;

const BLOCK: c_uint = 256;
const DEFAULT_STREAM: Handle = ptr::null_mut();

pub struct Stream {
    pub driver: Library,
    /// The names of four of its functions.
    pub launch: &'static str,
    pub synchronize: &'static str,
    pub allocate: &'static str,
    pub memory_info: &'static str,
    pub empty: Handle,
    pub churn: Handle,
    pub items: usize,
    /// A word for each item, and after them one more.
    pub data: u64,
}

impl Queue for Stream {
    fn launch(&self, rounds: u32) -> Result<()> {
        let (salt, finished) = (1_u32, self.data + 4 * self.items as u64);
        let values: [*const c_void; 4] = [
            (&raw const self.data).cast(),
            (&raw const salt).cast(),
            (&raw const rounds).cast(),
            (&raw const finished).cast(),
        ];
        let (function, blocks, threads, values) = match rounds {
            0 => (self.empty, 1, 1, ptr::null()),
            _ => (self.churn, self.items as c_uint / BLOCK, BLOCK, values.as_ptr()),
        };
        // SAFETY: the values are those of the kernel's parameters, and it writes only within `data`.
        unsafe {
            call!(self.driver, [self.launch](
                function => Handle,
                blocks => c_uint, 1 => c_uint, 1 => c_uint,
                threads => c_uint, 1 => c_uint, 1 => c_uint,
                0 => c_uint, DEFAULT_STREAM => Handle, values => *const *const c_void, ptr::null_mut() => *mut Handle
            ))
        }
    }

    fn finish(&self) -> Result<()> {
        // SAFETY: the device is current.
        unsafe { call!(self.driver, [self.synchronize](DEFAULT_STREAM => Handle)) }
    }

    fn allocate(&self, bytes: usize) -> Result<()> {
        // SAFETY: the out-parameter is valid.
        unsafe { call!(self.driver, [self.allocate](&mut 0 => *mut u64, bytes => usize)) }
    }

    fn capacity(&self) -> Result<Capacity> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the out-parameters are valid.
        unsafe { call!(self.driver, [self.memory_info](&mut free => *mut usize, &mut total => *mut usize)) }?;
        Ok(Capacity { total: Some(total as u64), free: Some(free as u64) })
    }
}
