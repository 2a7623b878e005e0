/* Files that are built into the program. The assembler finds them on the include path, and the build must be told that
 * the object depends on them. A zero byte follows each, so a text is a C string. */
#ifndef TENON_CORE_SUPPORT_EMBED_H
#define TENON_CORE_SUPPORT_EMBED_H

#include "core/support/text.h"

#define EMBED(name, path)                                                                                    \
    __asm__(".pushsection .rodata\n.globl " #name ", " #name "_END\n.balign 16\n" #name ":\n.incbin \"" path \
            "\"\n" #name "_END:\n.byte 0\n.popsection")

#define DECLARE_EMBEDDED(name) extern const char name[], name##_END[]
#define EMBEDDED_BYTES(name) ((Bytes){name, (size_t)(name##_END - name)})

#endif
