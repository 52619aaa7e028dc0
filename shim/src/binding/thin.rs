//! The way in by `LD_LIBRARY_PATH`: what the thin libraries of `shim/thin` ask of us.

use std::ffi::{CStr, c_char, c_int};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use sched_core::settings::Settings;

use super::{names, search, weak, wrappers};
use crate::interpose::loader::{self, Library, Next};
use crate::interpose::thin::IS_ATTACHED;
use crate::interpose::vendor::Vendor;
use crate::interpose::{dlerror, imports, objects, start_logging};
use crate::nvidia::IOCTL;

/// `struct export` of `thin.h`.
#[repr(C)]
struct Export {
    name: *const c_char,
    target: usize,
    jump: usize,
}

/// Loads the real library `soname` and fills in the targets. Returns 0, and changes nothing, if there is none.
#[unsafe(no_mangle)]
unsafe extern "C" fn xsched_thin_attach(soname: *const c_char, exports: *mut Export, count: usize) -> c_int {
    // SAFETY: a thin library passes its name, and its table with a C string in each row.
    let attach = || unsafe { attach(CStr::from_ptr(soname).to_str().ok()?, exports, count) };
    sched_core::contain(|| dlerror::keeping_dlerror(attach)).flatten().is_some().into()
}

/// The table stays a raw pointer, since the real library may call through it while it is being loaded.
unsafe fn attach(soname: &str, exports: *mut Export, count: usize) -> Option<()> {
    IS_ATTACHED.store(true, Relaxed);
    let vendor = Vendor::of(soname)?;
    let found = find(vendor, soname);
    if let Some((_, address)) = found {
        loader::pin(address);
        // Level 3 needs to hear an NVIDIA driver's `ioctl` calls. An OpenCL loader has yet to open its drivers,
        // and its `dlsym` calls tell us of each.
        interpose_for(address, if soname.starts_with("libcuda") { &IOCTL } else { &wrappers::NEXT });
    }
    // Where we see every call and lookup anyway, the thin library only forwards.
    let is_bypassed = !loader::we_precede(&["libc.so", "libdl.so", soname, soname.trim_end_matches(".1")]);
    let mut unbacked = Vec::new();
    for index in 0..count {
        // SAFETY: the caller's promise. A thin library is never unloaded.
        let (export, name) =
            unsafe { (&mut *exports.add(index), CStr::from_ptr((*exports.add(index)).name)) };
        let real = found.as_ref().map(|(driver, _)| driver.symbol(name).unwrap_or(0));
        if real.unwrap_or(0) == 0 {
            unbacked.push(name);
        }
        let Some(real) = real else { continue };
        export.target = match names::hooked(name).filter(|_| is_bypassed) {
            Some(symbol) => symbol.substitute_behind(export.jump, real),
            None => real,
        };
    }
    let _ = vendor.unbacked.set(Box::new((exports as usize, unbacked)));
    // They stay loaded: the program is starting, or this thread is in `dlopen`.
    objects::filter(weak::has_probes).into_iter().for_each(weak::clear_unbacked_probes);
    found.map(drop)
}

/// The real library, and the address of a function in it.
fn find(vendor: &Vendor, soname: &str) -> Option<(Library, usize)> {
    let proof = vendor.proof;
    let load = |file: &Path| {
        let library = Library::load(file)?;
        if library.is_ours() {
            return Err("it is one of xsched's own libraries".to_owned());
        }
        let address = library.symbol(proof).ok_or_else(|| format!("it has no function {proof:?}"))?;
        log::info!("the real {soname} is {file:?}");
        Ok((library, address))
    };
    start_logging();
    if let Some(file) = vendor.named() {
        match if file.is_file() { load(&file) } else { Err("there is no such file".into()) } {
            Ok(found) => return Some(found),
            Err(why) => vendor.ignore(&file, format_args!("{why}; searching for {soname}")),
        }
    }
    let tried = |file: &_| load(file).inspect_err(|why| log::info!("passing over {file:?}: {why}")).ok();
    let found = search::candidates(soname).iter().find_map(|file| tried(file));
    if found.is_none() {
        log::warn!(
            "there is no {soname} but xsched's thin one, so the program will find no device. \
             If one is installed, give its path in {}",
            vendor.variable()
        );
    }
    found
}

/// Notes the library that `address` is in, which an OpenCL loader has just opened.
pub fn note_opencl_driver(address: usize) {
    let is_nvidias = |file: &Path| loader::is_named(file, "libnvidia-opencl");
    if IS_ATTACHED.load(Relaxed) && loader::file_of(address).is_some_and(|file| is_nvidias(&file)) {
        interpose_for(address, &IOCTL);
    }
}

/// Has the library that `address` is in call our form of `function`, unless it does so already.
fn interpose_for(address: usize, function: &Next) {
    if Settings::is_disabled() || !function.go_first() {
        return;
    }
    let name = function.name();
    let rebind = || {
        let (library, ours) = (objects::containing(address)?, Library::own()?.symbol(name)?);
        // SAFETY: ours passes each call on to the one that it replaces, and `dlopen` has returned.
        unsafe { imports::rebind(library, name, ours) }.then_some(())
    };
    if rebind().is_none() {
        log::info!("no level 3: cannot follow the driver's calls of {name:?}");
    }
}
