/* Finishes a shared library after the linker: it gets its build ID, and its weights. The linker has given the
 * weights addresses but no bytes in the file. Filling puts the bytes in, and moves what followed them:
 *
 *     code | symbols | section table    =>    code | padding | weights | symbols | section table
 *
 * Only offsets in the file change. No address does, so nothing needs relocating. */
#include "driver/link/elf/file.h"
#include "driver/link/object.h"

#include <string.h>
#include <sys/param.h>

enum { LARGEST_PAGE = 64 << 10 };

static ElfFile open_linked(Diagnostics *diagnostics, Bytes library) {
    return elf_open(diagnostics, "the linker's output",
                    (Bytes){arena_copy(diagnostics->arena, library.data, library.size), library.size});
}

Bytes elf_set_build_id(Diagnostics *diagnostics, Bytes library) {
    ElfFile file = open_linked(diagnostics, library);
    const Elf64_Shdr *note = elf_section(&file, ".note.gnu.build-id");
    Hash hash = hash_bytes(library.data, library.size);
    memcpy(elf_range(&file, note->sh_offset + note->sh_size - sizeof hash, sizeof hash), &hash, sizeof hash);
    return (Bytes){file.bytes, file.size};
}

static Elf64_Phdr *segments_of(const ElfFile *file) {
    return elf_range(file, file->header->e_phoff, file->header->e_phnum * sizeof(Elf64_Phdr));
}

static Elf64_Phdr *segment_with(const ElfFile *file, const Elf64_Shdr *section) {
    for (Elf64_Phdr *segment = segments_of(file); segment < segments_of(file) + file->header->e_phnum; segment++)
        if (segment->p_type == PT_LOAD && section->sh_addr - segment->p_vaddr < segment->p_memsz)
            return segment;
    elf_refuse(file);
}

static uint64_t end_of_segments(const ElfFile *file) {
    uint64_t end = 0;
    for (Elf64_Phdr *segment = segments_of(file); segment < segments_of(file) + file->header->e_phnum; segment++)
        end = MAX(end, segment->p_offset + segment->p_filesz);
    return end;
}

/* Moves all that lies at or after `tail` by at least that much, keeping its alignment. Returns the distance. */
static uint64_t move_tail(const ElfFile *file, uint64_t tail, uint64_t least) {
    Elf64_Phdr *first = segments_of(file), *end = first + file->header->e_phnum;
    uint64_t alignment = IMAGE_ALIGNMENT;
    for (const Elf64_Phdr *segment = first; segment < end; segment++)
        if (segment->p_offset >= tail && segment->p_filesz)
            alignment = MAX(alignment, segment->p_align);
    uint64_t distance = least + elf_padding(least, alignment);
    for (Elf64_Phdr *segment = first; segment < end; segment++)
        segment->p_offset += segment->p_offset >= tail ? distance : 0;
    for (Elf64_Shdr *section = file->sections; section < file->sections + file->header->e_shnum; section++) {
        bool ends_last_segment = section->sh_type == SHT_NOBITS && section->sh_offset == tail;
        section->sh_offset += section->sh_offset >= tail && !ends_last_segment ? distance : 0;
    }
    file->header->e_shoff += distance;
    return distance;
}

/* GNU ld gives the section a segment of its own, with no place in the file yet. That place is before the sections that
 * are not loaded, as tools such as dwz expect. Gold and mold leave the section at the end of another segment, which
 * must grow, and LLD writes zeros for it. */
Pieces elf_fill(Diagnostics *diagnostics, Bytes library, const Pieces *contents) {
    ElfFile file = open_linked(diagnostics, library);
    Elf64_Shdr *section = elf_section(&file, RESERVED_SECTION);
    Elf64_Phdr *segment = segment_with(&file, section);
    uint64_t size = pieces_size(contents), within = section->sh_addr - segment->p_vaddr;
    uint64_t written = segment->p_filesz ? segment->p_offset + segment->p_filesz : end_of_segments(&file);
    if (!segment->p_filesz && size < 2 * HUGE_PAGE)
        segment->p_align = LARGEST_PAGE;
    uint64_t place = segment->p_filesz ? segment->p_offset : written + elf_padding(written, segment->p_align);
    uint64_t start = place + within, head = MIN(start, written), tail = MIN(start + size, written);
    bool starts_its_place = segment->p_filesz || !within; /* A segment with no bytes yet must begin with the weights. */
    if (section->sh_size != size || file.header->e_shoff < tail || !starts_its_place)
        elf_refuse(&file);
    uint64_t moved = tail + move_tail(&file, tail, start + size - tail);
    section->sh_type = SHT_PROGBITS;
    section->sh_offset = start;
    segment->p_offset = place;
    segment->p_filesz = MAX(segment->p_filesz, within + size);

    Pieces filled = pieces_of(diagnostics->arena, (Bytes){elf_range(&file, 0, head), head});
    LIST_PUSH(diagnostics->arena, &filled, (Piece){.size = start - head});
    LIST_FOR_EACH (piece, contents)
        LIST_PUSH(diagnostics->arena, &filled, *piece);
    LIST_PUSH(diagnostics->arena, &filled, (Piece){.size = moved - (start + size)});
    LIST_PUSH(diagnostics->arena, &filled, (Piece){.data = elf_range(&file, tail, 0), .size = file.size - tail});
    return filled;
}
