//! The dynamic section of a loaded library. Reading it neither allocates nor locks.

use std::ffi::{CStr, c_char};
use std::{iter, slice};

use libc::Elf64_Sym;

const DT_NEEDED: usize = 1;
const DT_PLTRELSZ: usize = 2;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
pub const DT_INIT: usize = 12;
const DT_SONAME: usize = 14;
pub const DT_DEBUG: usize = 21;
const DT_JMPREL: usize = 23;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_RELACOUNT: usize = 0x6fff_fff9;
const STB_WEAK: u8 = 2;

/// The kinds of relocation that fill a slot with a symbol's address (`64`, `GLOB_DAT` and `JUMP_SLOT`), and
/// the one that copies a library's variable into the program.
#[cfg(target_arch = "x86_64")]
const KINDS: ([u32; 3], u32) = ([1, 6, 7], 5);
#[cfg(target_arch = "aarch64")]
const KINDS: ([u32; 3], u32) = ([257, 1025, 1026], 1024);

/// `Elf64_Rela`.
#[repr(C)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: isize,
}

/// A place where a library keeps the address of something that it does not define.
#[derive(Clone, Copy)]
pub struct Import {
    pub slot: usize,
    pub is_weak: bool,
    /// Only such a slot may be lazy.
    pub is_for_calls: bool,
    name: *const c_char,
}

impl Import {
    pub fn name(&self) -> &CStr {
        // SAFETY: it is in the string table of a library that is still loaded.
        unsafe { CStr::from_ptr(self.name) }
    }

    /// What the slot holds. Until a lazy one is first called, that is code of the library's own.
    pub fn value(&self) -> usize {
        // SAFETY: the loader has written to the same place.
        unsafe { (self.slot as *const usize).read_unaligned() }
    }
}

#[derive(Clone, Copy)]
pub struct Dynamic {
    base: usize,
    /// Pairs of a tag and a value, up to a tag of zero.
    pairs: *const [usize; 2],
    symbols: *const Elf64_Sym,
    names: *const c_char,
}

impl Dynamic {
    /// # Safety
    /// `section` must be the address of that of the library at `base`, which must stay loaded while this is used.
    pub unsafe fn new(base: usize, section: usize) -> Self {
        let pairs = if section == 0 { &[0, 0] } else { section as *const [usize; 2] };
        let bare = Self { base, pairs, symbols: std::ptr::null(), names: std::ptr::null() };
        let table = |tag| bare.address(tag).unwrap_or(0);
        Self { symbols: table(DT_SYMTAB) as _, names: table(DT_STRTAB) as _, ..bare }
    }

    fn values(self, tag: usize) -> impl Iterator<Item = usize> {
        // SAFETY: no pair is read after the last one.
        let pairs = (0..).map(move |index| unsafe { *self.pairs.add(index) });
        pairs.take_while(|pair| pair[0] != 0).filter(move |pair| pair[0] == tag).map(|pair| pair[1])
    }

    pub fn value(self, tag: usize) -> Option<usize> {
        self.values(tag).next()
    }

    /// The loader has added the base already, unless the section is read-only. gVisor's vDSO is linked for the top of
    /// the address space, where no library lies, so that the sum wraps around.
    fn address(self, tag: usize) -> Option<usize> {
        let lacks_base = |value: usize| value < self.base || value.cast_signed() < 0;
        self.value(tag).map(|value| if lacks_base(value) { value.wrapping_add(self.base) } else { value })
    }

    /// `offset` comes from one of the library's tables.
    fn text(&self, offset: usize) -> &CStr {
        // SAFETY: the loader follows the same offsets.
        unsafe { CStr::from_ptr(self.names.add(offset)) }
    }

    /// `index` comes from one of the library's tables.
    fn symbol(&self, index: u32) -> &Elf64_Sym {
        // SAFETY: the loader follows the same indices.
        unsafe { &*self.symbols.add(index as usize) }
    }

    pub fn soname(&self) -> Option<&CStr> {
        self.value(DT_SONAME).map(|offset| self.text(offset))
    }

    /// The names of the libraries that it is linked to.
    pub fn needed(&self) -> impl Iterator<Item = &CStr> {
        self.values(DT_NEEDED).map(|offset| self.text(offset))
    }

    /// The indices of the symbols that the GNU hash table has for `name`.
    fn by_gnu_hash(self, name: &CStr) -> Option<impl Iterator<Item = u32>> {
        let mix = |hash: u32, byte: &u8| hash.wrapping_mul(33).wrapping_add((*byte).into());
        let hash = name.to_bytes().iter().fold(5381, mix);
        let table = self.address(DT_GNU_HASH)? as *const u32;
        // SAFETY: the loader follows the same indices.
        let word = move |index: u32| unsafe { *table.add(index as usize) };
        let (count, first_hashed, buckets) = (word(0), word(1), 4 + 2 * word(2));
        let first = hash.checked_rem(count).map(|bucket| word(buckets + bucket)).filter(|index| *index != 0);
        let is_last = move |index: u32| word(buckets + count + index - first_hashed) & 1 != 0;
        Some(iter::successors(first, move |index| (!is_last(*index)).then_some(index + 1)))
    }

    /// The same for the older kind of table.
    fn by_hash(self, name: &CStr) -> Option<impl Iterator<Item = u32>> {
        let hash = name.to_bytes().iter().fold(0_u32, |hash, byte| {
            let sum = (hash << 4).wrapping_add((*byte).into());
            (sum ^ (sum >> 24 & 0xf0)) & 0x0fff_ffff
        });
        let table = self.address(DT_HASH)? as *const u32;
        // SAFETY: the loader follows the same indices.
        let word = move |index: u32| unsafe { *table.add(index as usize) };
        let first = word(2 + hash.checked_rem(word(0))?);
        let chain = iter::successors(Some(first), move |index| Some(word(2 + word(0) + index)));
        Some(chain.take_while(|index| *index != 0))
    }

    /// The entries of its symbol table that define `name`: one for each version.
    pub fn entries(&self, name: &CStr) -> impl Iterator<Item = &Elf64_Sym> {
        let newer = self.by_gnu_hash(name);
        let older = if newer.is_none() { self.by_hash(name) } else { None };
        let symbols =
            newer.into_iter().flatten().chain(older.into_iter().flatten()).map(|at| self.symbol(at));
        symbols.filter(move |symbol| symbol.st_shndx != 0 && self.text(symbol.st_name as usize) == name)
    }

    /// The address of its definition of `name`, in any version.
    pub fn definition(&self, name: &CStr) -> Option<usize> {
        self.entries(name).next().map(|symbol| self.base.wrapping_add(symbol.st_value as usize))
    }

    fn relocations(self, start: usize, bytes: usize) -> &'static [Relocation] {
        let (Some(start), Some(bytes @ 1..)) = (self.address(start), self.value(bytes)) else { return &[] };
        // SAFETY: the loader has read the same table.
        unsafe { slice::from_raw_parts(start as _, bytes / size_of::<Relocation>()) }
    }

    /// Those that are not for calls. The many that name no symbol come first, and are left out.
    fn data_relocations(self) -> &'static [Relocation] {
        self.relocations(DT_RELA, DT_RELASZ).get(self.value(DT_RELACOUNT).unwrap_or(0)..).unwrap_or(&[])
    }

    fn import(self, relocation: &Relocation) -> Option<Import> {
        let is_slot = KINDS.0.contains(&relocation.kind) && relocation.addend == 0 && relocation.symbol != 0;
        let symbol = is_slot.then(|| self.symbol(relocation.symbol)).filter(|symbol| symbol.st_shndx == 0)?;
        let name = self.names.wrapping_add(symbol.st_name as usize);
        let (is_weak, is_for_calls) = (symbol.st_info >> 4 == STB_WEAK, relocation.kind == KINDS.0[2]);
        Some(Import { slot: self.base + relocation.offset, is_weak, is_for_calls, name })
    }

    /// The imports that its code may read.
    pub fn addresses_taken(self) -> impl Iterator<Item = Import> {
        self.data_relocations().iter().filter_map(move |relocation| self.import(relocation))
    }

    /// Those, and the ones through which it only calls.
    pub fn imports(self) -> impl Iterator<Item = Import> {
        let calls = self.relocations(DT_JMPREL, DT_PLTRELSZ).iter();
        self.addresses_taken().chain(calls.filter_map(move |relocation| self.import(relocation)))
    }

    /// Where this program has its copy of the word at `address`, if that is in a variable of `library`.
    pub fn copy_of(self, library: Self, address: usize) -> Option<usize> {
        self.data_relocations().iter().filter(|relocation| relocation.kind == KINDS.1).find_map(
            |relocation| {
                let variable = self.symbol(relocation.symbol);
                let offset =
                    address.checked_sub(library.definition(self.text(variable.st_name as usize))?)?;
                (offset < variable.st_size as usize).then(|| self.base + relocation.offset + offset)
            },
        )
    }
}
