#include "core/support/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

enum { HUGE_PAGE = 2 << 20, PAGE = 4096 };

static _Noreturn void cannot(Diagnostics *diagnostics, const char *verb, const char *path, int error) {
    diagnostics_fail(diagnostics, NO_LOCATION, "cannot %s %s: %s", verb, path, strerror(error));
}

static int open_to_read(Diagnostics *diagnostics, const char *path, struct stat *status) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0 || fstat(descriptor, status))
        cannot(diagnostics, "read", path, errno);
    return descriptor;
}

/* Reading */

static int open_input(Diagnostics *diagnostics, const char *path, struct stat *status) {
    LIST_PUSH(diagnostics->arena, &diagnostics->files_read, arena_copy(diagnostics->arena, path, strlen(path)));
    return open_to_read(diagnostics, path, status);
}

Bytes file_read(Diagnostics *diagnostics, const char *path) {
    struct stat status;
    int descriptor = open_input(diagnostics, path, &status);
    char *data = NULL;
    size_t size = 0, capacity = 0;
    ssize_t got = 0;
    do {
        size += (size_t)got;
        if (size + 1 >= capacity)
            data = list_grow(diagnostics->arena, data, &capacity, (size_t)status.st_size + PAGE, 1);
    } while ((got = read(descriptor, data + size, capacity - size - 1)) > 0);
    int error = errno;
    close(descriptor);
    if (got < 0)
        cannot(diagnostics, "read", path, error);
    return (Bytes){data, size};
}

static void unmap(void *data, size_t size) {
    munmap(data, size);
}

Bytes file_map(Diagnostics *diagnostics, const char *path) {
    struct stat status;
    int descriptor = open_input(diagnostics, path, &status);
    size_t size = (size_t)status.st_size;
    void *data = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : "";
    int error = errno;
    close(descriptor);
    if (!S_ISREG(status.st_mode))
        diagnostics_fail(diagnostics, NO_LOCATION, "cannot read %s: it is not a regular file", path);
    if (data == MAP_FAILED && error == ENOMEM && arena_memory_limit() != SIZE_MAX)
        diagnostics_fail(diagnostics, NO_LOCATION,
                         "cannot read %s: its %zu MiB do not fit this process's limit of %zu MiB (ulimit -v)", path,
                         size >> 20, arena_memory_limit() >> 20);
    if (data == MAP_FAILED)
        cannot(diagnostics, "read", path, error);
    if (size)
        arena_defer(diagnostics->arena, unmap, data, size);
    return (Bytes){data, size};
}

MappedFile *file_map_stamped(Diagnostics *diagnostics, const char *path) {
    MappedFile *file = ARENA_NEW(diagnostics->arena, MappedFile, 1);
    file->path = path;
    file->stamp = file_stamp(path);
    file->contents = file_map(diagnostics, path);
    return file;
}

void file_release(Bytes mapped) {
    size_t before = (uintptr_t)mapped.data % PAGE;
    if (mapped.size)
        madvise((char *)mapped.data - before, before + mapped.size, MADV_DONTNEED);
}

bool file_digest(const char *path, Hash *digest) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    XXH3_state_t state;
    XXH3_128bits_reset(&state);
    char piece[16 * PAGE];
    ssize_t got;
    while ((got = read(descriptor, piece, sizeof piece)) > 0)
        XXH3_128bits_update(&state, piece, (size_t)got);
    close(descriptor);
    XXH128_hash_t hash = XXH3_128bits_digest(&state);
    *digest = (Hash){hash.high64, hash.low64};
    return !got;
}

FileStamp file_stamp(const char *path) {
    struct timespec now;
    struct stat status;
    clock_gettime(CLOCK_REALTIME, &now);
    if (stat(path, &status))
        return (FileStamp){0};
    struct timespec changed = status.st_ctim, modified = status.st_mtim;
    int64_t fields[] = {(int64_t)status.st_dev, (int64_t)status.st_ino, status.st_size, modified.tv_sec,
                        modified.tv_nsec,       changed.tv_sec,         changed.tv_nsec};
    double age = (double)(now.tv_sec - changed.tv_sec) + (double)(now.tv_nsec - changed.tv_nsec) / 1e9;
    double tick = changed.tv_nsec ? 0.02 : 2; /* Some file systems keep only whole seconds, or pairs of them. */
    return (FileStamp){true,
                       age > tick,
                       (uint64_t)status.st_size,
                       status.st_nlink,
                       hash_bytes(fields, sizeof fields),
                       hash_bytes(fields, sizeof fields - 2 * sizeof *fields)};
}

bool file_exists(const char *path) {
    return !access(path, F_OK);
}

bool file_is_folder(const char *path) {
    struct stat status;
    return !stat(path, &status) && S_ISDIR(status.st_mode);
}

bool file_is_same(const char *path, const char *other) {
    struct stat first, second;
    return !stat(path, &first) && S_ISREG(first.st_mode) && !stat(other, &second) && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

bool file_is_stream(const char *path) {
    struct stat status;
    if (text_starts_with(path, "/dev/") && !text_starts_with(path, "/dev/shm/"))
        return true;
    return !stat(path, &status) && !S_ISREG(status.st_mode);
}

/* Writing */

void file_write(Diagnostics *diagnostics, const char *path, Bytes bytes) {
    Pieces pieces = {&(Piece){.data = bytes.data, .size = bytes.size}, 1, 1};
    if (file_holds(diagnostics, path, &pieces))
        return;
    Output *output = output_open(diagnostics, path);
    output_write(output, bytes.data, bytes.size);
    output_commit(output);
}

static void abandon(void *data, size_t size) {
    Output *output = data;
    (void)size;
    if (output->descriptor >= 0)
        close(output->descriptor);
    if (output->temporary)
        unlink(output->temporary);
}

void output_remove_abandoned(Arena *arena, const char *path) {
    const char *folder = path_folder(arena, path), *start = text_format(arena, "%s.", path_name(path));
    Strings names = folder_list(arena, folder);
    LIST_FOR_EACH (name, &names) {
        char *end;
        long process = text_starts_with(*name, start) ? strtol(*name + strlen(start), &end, 10) : 0;
        if (process > 0 && !strcmp(end, TEMPORARY_SUFFIX) && kill((pid_t)process, 0) && errno == ESRCH)
            unlink(path_join(arena, folder, *name));
    }
}

/* A stream may lead to a file that holds something already, as after `>>`. Opened anew, the standard output would also
 * lose its place in that file. */
static int open_stream(const char *path) {
    if (!strcmp(path, STANDARD_OUTPUT))
        return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    return open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
}

/* Containers that share a folder may have the same process numbers, so a name that is taken is left alone:
 * the number gets zeros in front. */
static void open_temporary(Output *output) {
    int digits = 1;
    do {
        output->temporary =
            text_format(output->diagnostics->arena, "%s.%0*d" TEMPORARY_SUFFIX, output->path, digits++, (int)getpid());
        output->descriptor = open(output->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } while (output->descriptor < 0 && errno == EEXIST);
}

Output *output_open(Diagnostics *diagnostics, const char *path) {
    Output *output = ARENA_NEW(diagnostics->arena, Output, 1);
    *output = (Output){.diagnostics = diagnostics, .path = path};
    if (file_is_stream(path))
        output->descriptor = open_stream(path);
    else
        open_temporary(output);
    if (output->descriptor < 0)
        cannot(diagnostics, "write", path, errno);
    arena_defer(diagnostics->arena, abandon, output, 0);
    return output;
}

void output_write(Output *output, const void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t written = write(output->descriptor, (const char *)bytes + done, size - done);
        if (written < 0 && errno != EINTR)
            cannot(output->diagnostics, "write", output->path, errno);
        done += written < 0 ? 0 : (size_t)written;
    }
}

uint64_t pieces_size(const Pieces *pieces) {
    uint64_t size = 0;
    LIST_FOR_EACH (piece, pieces)
        size += piece->size;
    return size;
}

Pieces pieces_of(Arena *arena, Bytes bytes) {
    Pieces pieces = {0};
    LIST_PUSH(arena, &pieces, (Piece){.data = bytes.data, .size = bytes.size});
    return pieces;
}

Bytes pieces_join(Arena *arena, const Pieces *pieces) {
    char *bytes = arena_allocate(arena, pieces_size(pieces), 1), *next = bytes;
    LIST_FOR_EACH (piece, pieces) {
        if (piece->data)
            memcpy(next, piece->data, piece->size);
        next += piece->size;
    }
    return (Bytes){bytes, (size_t)(next - bytes)};
}

static void read_piece(Diagnostics *diagnostics, const Piece *piece, uint64_t start, char *room, size_t size) {
    if (piece->data) {
        memcpy(room, piece->data + start, size);
    } else if (!piece->path) {
        memset(room, 0, size);
    } else {
        int descriptor = open_to_read(diagnostics, piece->path, &(struct stat){0});
        ssize_t got = pread(descriptor, room, size, (off_t)(piece->offset + start));
        int error = got < 0 ? errno : ENODATA;
        close(descriptor);
        if (got != (ssize_t)size)
            cannot(diagnostics, "read", piece->path, error);
    }
}

/* Whole huge pages are written at a time. The kernel then caches a library's weights in such pages, and maps
 * them so. */
void output_pieces(Output *output, const Pieces *pieces) {
    uint64_t total = pieces_size(pieces);
    size_t capacity = total < HUGE_PAGE ? (size_t)total : HUGE_PAGE, size = 0;
    char *buffer = arena_allocate(output->diagnostics->arena, capacity, 1);
    LIST_FOR_EACH (piece, pieces) {
        for (uint64_t done = 0, step; done < piece->size; done += step) {
            step = piece->size - done < capacity - size ? piece->size - done : capacity - size;
            read_piece(output->diagnostics, piece, done, buffer + size, step);
            size += step;
            if (size == capacity) {
                output_write(output, buffer, size);
                size = 0;
            }
        }
    }
    output_write(output, buffer, size);
}

void file_write_pieces(Diagnostics *diagnostics, const char *path, const Pieces *pieces) {
    Output *output = output_open(diagnostics, path);
    output_pieces(output, pieces);
    output_commit(output);
}

static bool continues_with(Diagnostics *diagnostics, const char *held, const Piece *piece) {
    char wanted[16 * PAGE];
    for (uint64_t done = 0, step; done < piece->size; done += step) {
        step = piece->size - done < sizeof wanted ? piece->size - done : sizeof wanted;
        read_piece(diagnostics, piece, done, wanted, step);
        if (memcmp(held + done, wanted, step) != 0)
            return false;
    }
    return true;
}

bool file_holds(Diagnostics *diagnostics, const char *path, const Pieces *pieces) {
    struct stat status;
    size_t size = pieces_size(pieces);
    int descriptor = file_is_stream(path) ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    bool same = !fstat(descriptor, &status) && (size_t)status.st_size == size;
    char *held = same && size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : MAP_FAILED;
    close(descriptor);
    if (held == MAP_FAILED)
        return same && !size;
    arena_defer(diagnostics->arena, unmap, held, size);
    LIST_FOR_EACH (piece, pieces) {
        if (!continues_with(diagnostics, held, piece))
            return false;
        file_release((Bytes){held, piece->size});
        held += piece->size;
    }
    return true;
}

/* When a file is renamed over another, ext4 first starts to write it out, which triples the time of linking weights. */
static int replace(const char *temporary, const char *path) {
    return renameat2(AT_FDCWD, temporary, AT_FDCWD, path, RENAME_EXCHANGE) ? rename(temporary, path)
                                                                           : unlink(temporary);
}

void output_commit(Output *output) {
    int descriptor = output->descriptor;
    output->descriptor = -1;
    if (close(descriptor) || (output->temporary && replace(output->temporary, output->path)))
        cannot(output->diagnostics, "write", output->path, errno);
    output->temporary = NULL;
}

/* Folders and paths */

bool folder_create(const char *path) {
    if (!mkdir(path, 0777) || errno == EEXIST)
        return true;
    char parent[PATH_MAX];
    const char *slash = strrchr(path, '/');
    if (errno != ENOENT || !slash || slash == path)
        return false;
    snprintf(parent, sizeof parent, "%.*s", (int)(slash - path), path);
    return folder_create(parent) && (!mkdir(path, 0777) || errno == EEXIST);
}

const char *folder_temporary(void) {
    const char *chosen = getenv("TMPDIR");
    return chosen && *chosen ? chosen : "/tmp";
}

static void remove_scratch(void *path, size_t size) {
    (void)size;
    folder_remove(path);
}

const char *folder_create_scratch(Diagnostics *diagnostics, const char *parent) {
    char *path = text_format(diagnostics->arena, "%s/" SCRATCH_PREFIX "XXXXXX", path_absolute(diagnostics, parent));
    if (!mkdtemp(path) || !(path = realpath(path, arena_allocate(diagnostics->arena, PATH_MAX, 1))))
        cannot(diagnostics, "write in", parent, errno);
    arena_defer(diagnostics->arena, remove_scratch, path, 0);
    return path;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

void folder_remove(const char *path) {
    nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

Strings folder_list(Arena *arena, const char *path) {
    Strings names = {0};
    DIR *folder = opendir(path);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            LIST_PUSH(arena, &names, arena_copy(arena, entry->d_name, strlen(entry->d_name)));
    if (folder)
        closedir(folder);
    return names;
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_folder(Arena *arena, const char *path) {
    size_t size = (size_t)(path_name(path) - path);
    return size ? arena_copy(arena, path, size > 1 ? size - 1 : 1) : ".";
}

const char *path_join(Arena *arena, const char *folder, const char *name) {
    return text_format(arena, "%s/%s", folder, name);
}

const char *path_absolute(Diagnostics *diagnostics, const char *path) {
    char here[PATH_MAX];
    if (*path == '/')
        return path;
    if (!getcwd(here, sizeof here))
        cannot(diagnostics, "find", "the current folder", errno);
    return path_join(diagnostics->arena, here, path);
}

const char *path_resolve(Diagnostics *diagnostics, const char *path) {
    Arena *arena = diagnostics->arena;
    char real[PATH_MAX];
    path = path_absolute(diagnostics, path);
    if (!realpath(path, real)) {
        const char *folder = path_resolve(diagnostics, path_folder(arena, path)), *name = path_name(path);
        if (!strcmp(name, ".."))
            return path_folder(arena, folder);
        path = !*name || !strcmp(name, ".") ? folder : path_join(arena, strcmp(folder, "/") != 0 ? folder : "", name);
        if (!realpath(path, real))
            return path;
    }
    return arena_copy(arena, real, strlen(real));
}
