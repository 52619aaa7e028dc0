//! Standing in for functions of the dynamic loader. They go by their return address, so a call is passed on
//! by a jump, which leaves that address as it was.

/// Returned in two registers.
#[repr(C)]
pub struct Routing {
    answer: usize,
    /// If this is not zero, it answers instead.
    jump_to: usize,
}

impl Routing {
    pub fn answer(answer: usize) -> Self {
        Self { answer, jump_to: 0 }
    }

    pub fn jump(jump_to: usize) -> Self {
        Self { answer: 0, jump_to }
    }
}

/// Writes a function that does as `route` says. That gets the return address, and then up to three arguments.
macro_rules! routed {
    ($(#[$attribute:meta])* $visibility:vis fn $name:ident by $route:ident) => {
        $(#[$attribute])*
        #[unsafe(naked)]
        $visibility unsafe extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!(
                ".cfi_startproc",
                "endbr64",
                "sub rsp, 24",
                ".cfi_adjust_cfa_offset 24",
                "mov [rsp], rdi",
                "mov [rsp + 8], rsi",
                "mov [rsp + 16], rdx",
                "mov rcx, rdx",
                "mov rdx, rsi",
                "mov rsi, rdi",
                "mov rdi, [rsp + 24]",
                "call {route}",
                "mov r11, rdx",
                "mov rdi, [rsp]",
                "mov rsi, [rsp + 8]",
                "mov rdx, [rsp + 16]",
                "add rsp, 24",
                ".cfi_adjust_cfa_offset -24",
                "test r11, r11",
                "jz 2f",
                "jmp r11",
                "2: ret",
                ".cfi_endproc",
                route = sym $route,
            );
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!(
                "hint #34", // bti c
                "stp x29, x30, [sp, #-48]!",
                "mov x29, sp",
                "stp x0, x1, [sp, #16]",
                "str x2, [sp, #32]",
                "mov x3, x2",
                "mov x2, x1",
                "mov x1, x0",
                "mov x0, x30",
                "bl {route}",
                "mov x16, x1",
                "cbz x16, 2f",
                "ldp x0, x1, [sp, #16]",
                "ldr x2, [sp, #32]",
                "ldp x29, x30, [sp], #48",
                "br x16",
                "2: ldp x29, x30, [sp], #48",
                "ret",
                route = sym $route,
            );
        }
    };
}
