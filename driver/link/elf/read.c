/* Reads the sections and symbols of ELF files. */
#include "driver/link/elf/file.h"

#include <string.h>

_Noreturn void elf_refuse(const ElfFile *file) {
    diagnostics_fail(file->diagnostics, NO_LOCATION, "%s is not a 64-bit little-endian ELF file of the expected form",
                     file->name);
}

void *elf_range(const ElfFile *file, uint64_t offset, uint64_t size) {
    if (offset > file->size || size > file->size - offset)
        elf_refuse(file);
    return file->bytes + offset;
}

ElfFile elf_open(Diagnostics *diagnostics, const char *name, Bytes bytes) {
    ElfFile file = {diagnostics, name, (char *)bytes.data, .size = bytes.size};
    if ((uintptr_t)bytes.data % sizeof(Elf64_Xword))
        file.bytes = arena_copy(diagnostics->arena, bytes.data, bytes.size);
    file.header = elf_range(&file, 0, sizeof(Elf64_Ehdr));
    if (memcmp(file.bytes, ELFMAG "\2\1", SELFMAG + 2) != 0)
        elf_refuse(&file);
    file.sections = elf_range(&file, file.header->e_shoff, file.header->e_shnum * sizeof(Elf64_Shdr));
    return file;
}

static const char *string_at(const ElfFile *file, Elf64_Word section, Elf64_Word place) {
    if (section >= file->header->e_shnum)
        elf_refuse(file);
    return elf_range(file, file->sections[section].sh_offset + place, 1);
}

void elf_add_undefined(Diagnostics *diagnostics, const char *name, Bytes object, Map *needed) {
    ElfFile file = elf_open(diagnostics, name, object);
    for (const Elf64_Shdr *section = file.sections; section < file.sections + file.header->e_shnum; section++) {
        if (section->sh_type != SHT_SYMTAB)
            continue;
        const Elf64_Sym *symbols = elf_range(&file, section->sh_offset, section->sh_size);
        for (size_t i = section->sh_info; i < section->sh_size / sizeof *symbols; i++)
            if (symbols[i].st_shndx == SHN_UNDEF)
                map_put_string(needed, string_at(&file, section->sh_link, symbols[i].st_name), needed);
    }
}

Elf64_Shdr *elf_section(const ElfFile *file, const char *name) {
    for (Elf64_Shdr *section = file->sections; section < file->sections + file->header->e_shnum; section++)
        if (!strcmp(string_at(file, file->header->e_shstrndx, section->sh_name), name))
            return section;
    elf_refuse(file);
}

static void *section_bytes(const ElfFile *file, const Elf64_Shdr *section) {
    return elf_range(file, section->sh_offset, section->sh_size);
}

static ElfVersion find_version(const ElfFile *file, const Elf64_Shdr *definitions, Elf64_Versym number) {
    for (uint64_t offset = definitions->sh_offset;;) {
        const Elf64_Verdef *definition = elf_range(file, offset, sizeof *definition);
        const Elf64_Verdaux *name = elf_range(file, offset + definition->vd_aux, sizeof *name);
        if (definition->vd_ndx == number)
            return (ElfVersion){string_at(file, definitions->sh_link, name->vda_name), definition->vd_hash};
        if (!definition->vd_next)
            elf_refuse(file);
        offset += definition->vd_next;
    }
}

ElfExports elf_exports(Diagnostics *diagnostics, const char *path, const Map *wanted) {
    enum { HIDDEN = 0x8000 };
    ElfFile file = elf_open(diagnostics, path, file_map(diagnostics, path));
    const Elf64_Shdr *table = elf_section(&file, ".dynsym"), *definitions = elf_section(&file, ".gnu.version_d");
    const Elf64_Sym *symbols = section_bytes(&file, table);
    const Elf64_Versym *versions = section_bytes(&file, elf_section(&file, ".gnu.version"));
    ElfExports exports = {0};
    for (size_t i = table->sh_info; i < table->sh_size / sizeof *symbols; i++) {
        const char *name = string_at(&file, table->sh_link, symbols[i].st_name);
        if (symbols[i].st_shndx != SHN_UNDEF && map_get_string(wanted, name))
            LIST_PUSH(diagnostics->arena, &exports,
                      (ElfExport){name, find_version(&file, definitions, (Elf64_Versym)(versions[i] & ~HIDDEN)),
                                  ELF64_ST_TYPE(symbols[i].st_info) == STT_OBJECT});
    }
    return exports;
}
