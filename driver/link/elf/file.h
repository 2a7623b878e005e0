/* What the files of this folder share: an ELF file that is open for reading, and the section for weights. */
#ifndef TENON_DRIVER_LINK_ELF_FILE_H
#define TENON_DRIVER_LINK_ELF_FILE_H

#include "driver/link/elf/elf.h"

#include <elf.h>

/* What `elf_reserve` asks for, and `elf_fill` looks for. */
#define RESERVED_SECTION ".tenon.weights"
enum { HUGE_PAGE = 2 << 20 };

static inline uint64_t elf_padding(uint64_t size, uint64_t alignment) {
    return (alignment - size % alignment) % alignment;
}

typedef struct {
    Diagnostics *diagnostics;
    const char *name;
    char *bytes;
    size_t size;
    Elf64_Ehdr *header;
    Elf64_Shdr *sections;
} ElfFile;

/* Each of these stops the work, as the first does, if the file does not have what is asked for. */
_Noreturn void elf_refuse(const ElfFile *file);
ElfFile elf_open(Diagnostics *diagnostics, const char *name, Bytes bytes);
void *elf_range(const ElfFile *file, uint64_t offset, uint64_t size);
Elf64_Shdr *elf_section(const ElfFile *file, const char *name);

#endif
