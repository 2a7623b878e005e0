#include "core/support/reuse.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { BLOCK = 4096 };

/* On these, a mapping counts as an open file. On an overlay or over a network it may not. */
static bool knows_its_users(int descriptor) {
    struct statfs system;
    if (fstatfs(descriptor, &system))
        return false;
    uint32_t type = (uint32_t)system.f_type;
    return type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC || type == TMPFS_MAGIC;
}

/* The kernel grants a write lease only on a file that nobody else has open. If someone opens the file before the lease
 * is given back, the signal is one that is ignored. */
static bool is_unused(int descriptor) {
    struct stat status;
    if (fstat(descriptor, &status) || status.st_nlink != 1 || !knows_its_users(descriptor))
        return false;
    return !fcntl(descriptor, F_SETSIG, SIGURG) && !fcntl(descriptor, F_SETLEASE, F_WRLCK) &&
           !fcntl(descriptor, F_SETLEASE, F_UNLCK);
}

static bool take_over(Output *output, const char *old) {
    int descriptor = open(old, O_WRONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    bool is_taken = is_unused(descriptor) && !rename(old, output->temporary);
    close(is_taken ? output->descriptor : descriptor);
    if (is_taken)
        output->descriptor = descriptor;
    return is_taken;
}

/* Returns how many of the piece's first bytes the output now has at that position. */
static uint64_t share_blocks(const Output *output, const Piece *piece, uint64_t position) {
    int source = open(piece->path, O_RDONLY | O_CLOEXEC);
    if (source < 0)
        return 0;
    struct file_clone_range range = {source, piece->offset, piece->size - piece->size % BLOCK, position};
    bool is_shared = range.src_length && !ioctl(output->descriptor, FICLONERANGE, &range);
    close(source);
    return is_shared ? range.src_length : 0;
}

void output_reusing(Output *output, const Pieces *pieces, const char *old, bool is_spare) {
    Pieces head = {.items = pieces->items}, tail = {0};
    while (pieces->items[head.count].path != old)
        head.count++;
    const Piece *common = &pieces->items[head.count];
    uint64_t position = pieces_size(&head), present = 0;
    if (output->temporary) {
        bool is_taken = is_spare && position == common->offset && take_over(output, old);
        present = is_taken ? common->size : share_blocks(output, common, position);
    }
    if (!present) {
        output_pieces(output, pieces);
        return;
    }
    Arena *arena = output->diagnostics->arena;
    LIST_PUSH(arena, &tail, (Piece){.path = old, .offset = common->offset + present, .size = common->size - present});
    for (size_t i = head.count + 1; i < pieces->count; i++)
        LIST_PUSH(arena, &tail, pieces->items[i]);
    output_pieces(output, &head);
    if (ftruncate(output->descriptor, (off_t)(position + present)) || lseek(output->descriptor, 0, SEEK_END) < 0)
        diagnostics_fail(output->diagnostics, NO_LOCATION, "cannot write %s: %s", output->path, strerror(errno));
    output_pieces(output, &tail);
}
