/* The linked runtime's two symbols. An exported function is only a jump here with its TenonExport in a spare register
 * (targets/library/image.c), so that a link needs no compiler. Emitted C has real functions, and omits this file. */
#include "targets/runtime/runtime.h"

#ifndef TENON_KEY
#define TENON_KEY(name) name
#endif
#define TENON_QUOTE(name) #name
#define TENON_TEXT(name) TENON_QUOTE(name)
#define TENON_ENTER TENON_TEXT(TENON_KEY(tenon_enter))

/* Weak, so that two static libraries in one program share a runtime, and so one pool of threads. */
__attribute__((weak, visibility("hidden"))) const TenonRuntime TENON_KEY(tenon_runtime) = TENON_RUNTIME_FUNCTIONS;

#if defined(__x86_64__)
enum { TENON_INTEGER_REGISTERS = 6, TENON_FLOAT_REGISTERS = 8 };
#else
enum { TENON_INTEGER_REGISTERS = 8, TENON_FLOAT_REGISTERS = 8 };
#endif

/* Both architectures pass an argument in the next register of its class, and when those run out in a stack word. */
__attribute__((used)) static int64_t tenon_gather(const TenonExport *exported, const TenonWord *registers,
                                                  const TenonWord *stack) {
    const TenonWord *next[] = {registers, registers + TENON_INTEGER_REGISTERS};
    const TenonWord *end[] = {next[1], next[1] + TENON_FLOAT_REGISTERS};
    size_t count = __builtin_strlen(exported->signature);
    TenonWord arguments[count + 1];
    for (size_t i = 0; i < count; i++) {
        bool is_float = exported->signature[i] == 'f';
        arguments[i] = next[is_float] < end[is_float] ? *next[is_float]++ : *stack++;
        if (exported->signature[i] == 'b')
            arguments[i].integer &= 1;
    }
    return tenon_export(exported, arguments);
}

__asm__(".pushsection .text\n"
        ".weak " TENON_ENTER "\n"
        ".hidden " TENON_ENTER "\n"
        ".type " TENON_ENTER ", %function\n"
        ".p2align 4\n" TENON_ENTER ":\n"
        ".cfi_startproc\n"
#if defined(__x86_64__)
        "endbr64\n"
        "sub $120, %rsp\n"
        ".cfi_adjust_cfa_offset 120\n"
        "mov %rdi, (%rsp); mov %rsi, 8(%rsp); mov %rdx, 16(%rsp)\n"
        "mov %rcx, 24(%rsp); mov %r8, 32(%rsp); mov %r9, 40(%rsp)\n"
        "movsd %xmm0, 48(%rsp); movsd %xmm1, 56(%rsp); movsd %xmm2, 64(%rsp); movsd %xmm3, 72(%rsp)\n"
        "movsd %xmm4, 80(%rsp); movsd %xmm5, 88(%rsp); movsd %xmm6, 96(%rsp); movsd %xmm7, 104(%rsp)\n"
        "mov %r10, %rdi; mov %rsp, %rsi; lea 128(%rsp), %rdx\n"
        "call tenon_gather\n"
        "add $120, %rsp\n"
        ".cfi_adjust_cfa_offset -120\n"
#elif defined(__aarch64__)
        "hint 34\n" /* bti c: a linker reaches a distant function through a register. */
        "stp x29, x30, [sp, -144]!\n"
        ".cfi_def_cfa_offset 144; .cfi_offset x29, -144; .cfi_offset x30, -136\n"
        "mov x29, sp\n"
        "stp x0, x1, [sp, 16]; stp x2, x3, [sp, 32]; stp x4, x5, [sp, 48]; stp x6, x7, [sp, 64]\n"
        "stp d0, d1, [sp, 80]; stp d2, d3, [sp, 96]; stp d4, d5, [sp, 112]; stp d6, d7, [sp, 128]\n"
        "mov x0, x9; add x1, sp, 16; add x2, sp, 144\n"
        "bl tenon_gather\n"
        "ldp x29, x30, [sp], 144\n"
        ".cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30\n"
#else
#error "Libraries are linked for x86-64 and AArch64. For another machine, use --emit c."
#endif
        "ret\n"
        ".cfi_endproc\n"
        ".size " TENON_ENTER ", . - " TENON_ENTER "\n"
        ".popsection");
