//! Making one loaded library call a function of ours, as it would have if we had been preloaded.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::Path;
use std::slice;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Release;

use libc::{Elf64_Phdr, Elf64_Sym, PROT_READ, PROT_WRITE};

use super::loader;

/// The kinds of relocation that fill a slot with a function's address: `GLOB_DAT` and `JUMP_SLOT`.
#[cfg(target_arch = "x86_64")]
const SLOTS: [u32; 2] = [6, 7];
#[cfg(target_arch = "aarch64")]
const SLOTS: [u32; 2] = [1025, 1026];

const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
/// The tags for the start and the size of each table of relocations: `DT_RELA` and `DT_JMPREL`.
const TABLES: [(usize, usize); 2] = [(7, 8), (23, 2)];

/// `Elf64_Rela`.
#[repr(C)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: isize,
}

struct Object<'a> {
    base: usize,
    segments: &'a [Elf64_Phdr],
}

/// Has the library loaded as `file` call `function` for its import `name`. Tells whether it has that import.
///
/// # Safety
/// `function` must do what `name` does, and the loader must have finished relocating the library.
pub unsafe fn rebind(file: &Path, name: &CStr, function: usize) -> bool {
    type Request<'a> = (&'a Path, &'a CStr, usize);
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, request: *mut c_void) -> c_int {
        // SAFETY: the loader passes our request and a valid object, which stays loaded until we return.
        unsafe {
            let ((file, name, function), info) = (*request.cast::<Request>(), &*info);
            let segments = slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            let object = Object { base: info.dlpi_addr as usize, segments };
            if loader::path_of(info.dlpi_name) != file {
                return 0;
            }
            let slots = object.slots(name).unwrap_or_default();
            (!slots.is_empty() && slots.iter().all(|slot| object.write(*slot, function))).into()
        }
    }
    let mut request: Request = (file, name, function);
    // SAFETY: the request outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut request).cast()) != 0 }
}

impl Object<'_> {
    fn ranges(&self, wanted: impl Fn(&Elf64_Phdr) -> bool) -> impl Iterator<Item = std::ops::Range<usize>> {
        self.segments.iter().filter(move |segment| wanted(segment)).map(|segment| {
            let start = self.base + segment.p_vaddr as usize;
            start..start + segment.p_memsz as usize
        })
    }

    /// The addresses through which the object calls `name`.
    unsafe fn slots(&self, name: &CStr) -> Option<Vec<usize>> {
        let dynamic = self.ranges(|segment| segment.p_type == libc::PT_DYNAMIC).next()?;
        // SAFETY: that segment is pairs of a tag and a value.
        let tags = unsafe { slice::from_raw_parts(dynamic.start as *const [usize; 2], dynamic.len() / 16) };
        let value = |tag| Some(tags.iter().take_while(|pair| pair[0] != 0).find(|pair| pair[0] == tag)?[1]);
        // The loader has added the base already, unless the segment is read-only.
        let address = |tag| value(tag).map(|value| if value < self.base { value + self.base } else { value });
        let (symbols, names) =
            (address(DT_SYMTAB)? as *const Elf64_Sym, address(DT_STRTAB)? as *const c_char);
        let tables = TABLES.iter().filter_map(|(start, bytes)| {
            let (start, count) = (address(*start)?, value(*bytes)? / size_of::<Relocation>());
            // SAFETY: the loader has read the same table.
            Some(unsafe { slice::from_raw_parts(start as *const Relocation, count) })
        });
        // SAFETY: the loader follows the same indices.
        let name_of = |symbol| unsafe { CStr::from_ptr(names.add((*symbols.add(symbol)).st_name as usize)) };
        let slots = tables.flatten().filter(|it| SLOTS.contains(&it.kind) && name_of(it.symbol as _) == name);
        Some(slots.map(|relocation| self.base + relocation.offset).collect())
    }

    /// Changes a slot by one store, so that a call in another thread reaches the old function or the new.
    unsafe fn write(&self, slot: usize, function: usize) -> bool {
        // SAFETY: `sysconf` has no preconditions.
        let size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let page = |address: usize| address & !(size - 1);
        let mut data = self.ranges(|it| it.p_type == libc::PT_LOAD && it.p_flags == libc::PF_R | libc::PF_W);
        // The loader has made these pages read-only.
        let mut sealed = self.ranges(|segment| segment.p_type == libc::PT_GNU_RELRO);
        let is_sealed = sealed.any(|range| (page(range.start)..page(range.end)).contains(&slot));
        // SAFETY: the page holds only data, stays readable, and gets its protection back.
        let allow = |access| !is_sealed || unsafe { libc::mprotect(page(slot) as _, size, access) } == 0;
        if !slot.is_multiple_of(8)
            || !data.any(|range| range.contains(&slot))
            || !allow(PROT_READ | PROT_WRITE)
        {
            return false;
        }
        // SAFETY: the slot is aligned and writable, and the caller vouches for the function.
        unsafe { AtomicUsize::from_ptr(slot as _) }.store(function, Release);
        allow(PROT_READ);
        true
    }
}
