//! The dynamic section of a loaded library. Reading it neither allocates nor locks.

use std::ffi::{CStr, c_char};
use std::slice;

use libc::Elf64_Sym;

const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_GNU_HASH: usize = 0x6fff_fef5;
/// The tags for the start and the size of each table of relocations: `DT_RELA` and `DT_JMPREL`.
const RELOCATIONS: [(usize, usize); 2] = [(7, 8), (23, 2)];

/// The kinds of relocation that fill a slot with a function's address: `GLOB_DAT` and `JUMP_SLOT`.
#[cfg(target_arch = "x86_64")]
const SLOTS: [u32; 2] = [6, 7];
#[cfg(target_arch = "aarch64")]
const SLOTS: [u32; 2] = [1025, 1026];

/// `Elf64_Rela`.
#[repr(C)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: isize,
}

#[derive(Clone, Copy)]
pub struct Dynamic {
    base: usize,
    /// Pairs of a tag and a value, up to a tag of zero.
    pairs: *const [usize; 2],
}

impl Dynamic {
    /// # Safety
    /// `section` must be the address of that of the library at `base`, which must stay loaded while this is used.
    pub unsafe fn new(base: usize, section: usize) -> Self {
        Self { base, pairs: section as _ }
    }

    fn value(self, tag: usize) -> Option<usize> {
        // SAFETY: no pair is read after the last one.
        let pairs = (0..).map(|index| unsafe { *self.pairs.add(index) });
        Some(pairs.take_while(|pair| pair[0] != 0).find(|pair| pair[0] == tag)?[1])
    }

    /// The loader has added the base already, unless the section is read-only.
    fn address(self, tag: usize) -> Option<usize> {
        self.value(tag).map(|value| if value < self.base { value + self.base } else { value })
    }

    /// The symbol at `index`, if it has this name.
    ///
    /// # Safety
    /// The index must come from one of the library's tables.
    unsafe fn symbol(self, index: u32, name: &CStr) -> Option<Elf64_Sym> {
        let symbols = self.address(DT_SYMTAB)? as *const Elf64_Sym;
        let names = self.address(DT_STRTAB)? as *const c_char;
        // SAFETY: the loader follows the same indices.
        unsafe {
            let symbol = *symbols.add(index as usize);
            (CStr::from_ptr(names.add(symbol.st_name as usize)) == name).then_some(symbol)
        }
    }

    /// The address of its definition of `name`, in any version.
    pub fn definition(self, name: &CStr) -> Option<usize> {
        let mix = |hash: u32, byte: &u8| hash.wrapping_mul(33).wrapping_add((*byte).into());
        let hash = name.to_bytes().iter().fold(5381, mix);
        let header = self.address(DT_GNU_HASH)? as *const u32;
        // SAFETY: the loader follows the same indices.
        unsafe {
            let (bucket_count, first_hashed, filter_words) = (*header, *header.add(1), *header.add(2));
            let buckets = header.add(4 + 2 * filter_words as usize);
            let mut index = *buckets.add(hash.checked_rem(bucket_count)? as usize);
            loop {
                let link = *buckets.add((bucket_count + index.checked_sub(first_hashed)?) as usize);
                if let Some(symbol) = self.symbol(index, name).filter(|symbol| symbol.st_shndx != 0) {
                    return Some(self.base + symbol.st_value as usize);
                } else if link & 1 != 0 {
                    return None;
                }
                index += 1;
            }
        }
    }

    /// The addresses of the slots through which it calls `name`.
    pub fn slots(self, name: &CStr) -> impl Iterator<Item = usize> {
        let tables = RELOCATIONS.into_iter().filter_map(move |(start, bytes)| {
            let (start, count) = (self.address(start)?, self.value(bytes)? / size_of::<Relocation>());
            // SAFETY: the loader has read the same table.
            Some(unsafe { slice::from_raw_parts(start as *const Relocation, count) })
        });
        // SAFETY: the index is that of a relocation.
        let is_named =
            move |relocation: &Relocation| unsafe { self.symbol(relocation.symbol, name) }.is_some();
        let slots = tables.flatten().filter(move |it| SLOTS.contains(&it.kind) && is_named(it));
        slots.map(move |relocation| self.base + relocation.offset)
    }
}
