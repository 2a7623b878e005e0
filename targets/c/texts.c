/* The texts that the emitter copies. The assembler finds the files on the include path. */
#include "targets/c/writer.h"

#define EMBED(name, path) \
    __asm__(".pushsection .rodata\n.globl " #name "\n" #name ":\n.incbin \"" path "\"\n.byte 0\n.popsection")

EMBED(C_ABI_TEXT, "core/host/abi.h");
EMBED(C_PRELUDE_TEXT, "targets/c/prelude.h");
