//! Modules and kernels. A kernel is known by its name, which the SPIR-V must contain.

use std::ffi::{CStr, c_char};
use std::{ptr, slice};

use standin_device::command::{Command, KERNELS};

use crate::objects::{Desc, Error, Handle, Kernel, Out, Result, fields, objects, put, require};

const SPIR_V: u32 = 0;
const MAGIC: [u8; 4] = 0x0723_0203_u32.to_ne_bytes();

#[repr(C)]
struct ModuleDesc {
    format: u32,
    bytes: usize,
    code: *const u8,
}

#[repr(C)]
struct KernelDesc {
    _flags: u32,
    name: *const c_char,
}

/// The launch of `kernel`, with the arguments that it has now.
pub fn launch(kernel: Handle, groups: Option<&[u32; 3]>) -> Result<Command> {
    let mut objects = objects();
    let Kernel { name, group, arguments } = objects.kernels.get(kernel)?;
    let threads = groups.ok_or(Error::InvalidNullPointer)?[0] * *group;
    let arguments = arguments.each_ref().map(|argument| ptr::from_ref(argument).cast());
    // SAFETY: no kernel has more arguments, or larger ones.
    Ok(unsafe { Command::kernel(name, threads as usize, arguments.as_ptr()) }?)
}

entries! {
    Module 0 fn zeModuleCreate(
        _context: Handle, _device: Handle, desc: Option<&Desc<ModuleDesc>>, module: Out<Handle>, _log: usize
    ) {
        let desc = fields(desc, 0x1b)?;
        // SAFETY: the API demands so many bytes there.
        let code = unsafe { slice::from_raw_parts(desc.code, desc.bytes) };
        require(desc.format == SPIR_V && code.starts_with(&MAGIC), Error::ModuleBuildFailure)?;
        put(module, objects().modules.insert(code.to_vec()))
    }
    Kernel 0 fn zeKernelCreate(module: Handle, desc: Option<&Desc<KernelDesc>>, kernel: Out<Handle>) {
        // SAFETY: the API demands a C string.
        let (name, mut objects) = (unsafe { CStr::from_ptr(fields(desc, 0x1d)?.name) }, objects());
        let text = name.to_bytes_with_nul();
        let is_there = objects.modules.get(module)?.windows(text.len()).any(|part| part == text);
        let known = KERNELS.into_iter().find(|known| is_there && known.as_bytes() == name.to_bytes());
        let name = known.ok_or(Error::InvalidKernelName)?;
        put(kernel, objects.kernels.insert(Kernel { name, group: 1, arguments: [0; 4] }))
    }
    Kernel 3 fn zeKernelSetGroupSize(kernel: Handle, x: u32, _y: u32, _z: u32) {
        objects().kernels.get(kernel)?.group = x;
        Ok(())
    }
    Kernel 4 fn zeKernelSuggestGroupSize(
        _kernel: Handle, items: u32, _y: u32, _z: u32, x: Out<u32>, y: Out<u32>, z: Out<u32>
    ) {
        put(x, 1 << items.trailing_zeros().min(8)).and(put(y, 1)).and(put(z, 1))
    }
    Kernel 6 fn zeKernelSetArgumentValue(kernel: Handle, index: u32, bytes: usize, value: *const u8) {
        let mut objects = objects();
        let argument = objects.kernels.get(kernel)?.arguments.get_mut(index as usize);
        let fits = bytes <= size_of::<u64>() && !value.is_null();
        let argument = argument.filter(|_| fits).ok_or(Error::InvalidArgument)?;
        // SAFETY: the API demands so many bytes there, and they fit.
        unsafe { value.copy_to(ptr::from_mut(argument).cast(), bytes) };
        Ok(())
    }
}
