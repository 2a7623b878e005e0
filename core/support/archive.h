/* `ar` archives in the GNU format, without dates or owners: static libraries, and the files that build
 * steps exchange. */
#ifndef TENON_CORE_SUPPORT_ARCHIVE_H
#define TENON_CORE_SUPPORT_ARCHIVE_H

#include "core/support/file.h"
#include "core/support/map.h"

typedef struct {
    const char *name; /* Without `/` or a newline. */
    Pieces contents;
    Strings symbols; /* What it defines, for the linker's index. Only the last member may end past 4 GB. */
} Member;
typedef LIST(Member) Members;

/* A member with bytes from memory, which are not copied. */
Member member_of(Arena *arena, const char *name, Bytes bytes);

/* The bytes of a member that came from `member_of` or was read. */
Bytes member_bytes(const Member *member);

Map members_by_name(Arena *arena, const Members *members);

Pieces archive_pieces(Diagnostics *diagnostics, const Members *members);
void archive_write(Diagnostics *diagnostics, const char *path, const Members *members);

/* The same in the BSD format, where each symbol gets an underscore before it. */
Pieces archive_pieces_for_apple(Diagnostics *diagnostics, const Members *members);

bool is_archive(Bytes file);

/* Whether the file is an archive, and the test accepts the name of each whole member. It may have been cut short. */
bool archive_holds_only(Bytes file, bool (*is_wanted)(const char *name));

/* Maps an archive. Each member is one piece, with both its place in the file and its bytes. */
Members archive_read(Diagnostics *diagnostics, const char *path);

#endif
