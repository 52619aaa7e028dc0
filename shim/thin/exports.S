// Every export is an indirect function: the dynamic loader asks `resolve` for its address. exports.inc is
// made from the list, and has a line `export NAME` for each.

.macro export name
    .text
    .globl \name
    .type \name, %gnu_indirect_function
#if defined(__x86_64__)
\name:
    lea .Lrow_\name(%rip), %rdi
    jmp resolve
.Ljump_\name:
    jmp *.Lrow_\name + 8(%rip)
#elif defined(__aarch64__)
    .balign 4
\name:
    adrp x0, .Lrow_\name
    add x0, x0, :lo12:.Lrow_\name
    b resolve
.Ljump_\name:
    adrp x16, .Lrow_\name + 8
    ldr x16, [x16, :lo12:.Lrow_\name + 8]
    br x16
#else
#error "only x86-64 and aarch64 are supported"
#endif
    .size \name, . - \name

    .section .rodata
.Lname_\name:
    .asciz "\name"

    .data
.Lrow_\name:
    .quad .Lname_\name, 0, .Ljump_\name
.endm

    .hidden resolve, exports, exports_end
    .globl exports, exports_end
    .data
    .balign 8
exports:
#include "exports.inc"
    .data
exports_end:

    .section .note.GNU-stack, "", %progbits
