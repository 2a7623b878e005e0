/* Whole files. A failure stops the work with the path and the system's reason. */
#ifndef TENON_CORE_SUPPORT_FILE_H
#define TENON_CORE_SUPPORT_FILE_H

#include "core/support/diagnostics.h"
#include "core/support/hash.h"

/* A copy of the contents, followed by a zero byte, in the diagnostics' arena. Pipes can be read too. */
Bytes file_read(Diagnostics *diagnostics, const char *path);

/* The contents of a regular file, mapped until the arena goes. No page is read before it is touched. */
Bytes file_map(Diagnostics *diagnostics, const char *path);

/* Lets go of the memory behind part of a mapping. A file can still be read; other pages become zeros. */
void file_release(Bytes mapped);

/* The hash of a file's contents, read in constant memory. False if it cannot be read. */
bool file_digest(const char *path, Hash *digest);

/* A hash of where a file is and when it changed: its device, inode, size, mtime and ctime. */
typedef struct {
    bool exists;
    bool is_settled;      /* It is old enough for any further change to give other times. */
    uint64_t size, names; /* The second counts its hard links. */
    Hash hash;
    Hash written; /* Without the ctime, which changes with its names too. */
} FileStamp;

FileStamp file_stamp(const char *path);
bool file_exists(const char *path);

typedef struct {
    const char *path;
    FileStamp stamp; /* From just before it was mapped. */
    Bytes contents;
} MappedFile;

MappedFile *file_map_stamped(Diagnostics *diagnostics, const char *path);
bool file_is_folder(const char *path);

/* Whether two paths lead to one regular file, through any links. */
bool file_is_same(const char *path, const char *other);

/* Whether it is written directly, and not replaced: a device, a pipe, or a name such as /dev/stdout. */
bool file_is_stream(const char *path);

/* Replaces the file in one step, or leaves it untouched if it holds these bytes already. */
void file_write(Diagnostics *diagnostics, const char *path, Bytes bytes);

/* A file being written under a temporary name. It is removed with the arena unless it was committed. */
typedef struct {
    Diagnostics *diagnostics;
    const char *path, *temporary; /* `temporary` is NULL when the path is a device or a pipe, and written directly. */
    int descriptor;
} Output;

#define STANDARD_OUTPUT "/dev/stdout"
#define TEMPORARY_SUFFIX ".tenon.tmp"

/* Removes the temporary files that killed processes have left beside a path. */
void output_remove_abandoned(Arena *arena, const char *path);

Output *output_open(Diagnostics *diagnostics, const char *path);
void output_write(Output *output, const void *bytes, size_t size);

/* Closes the file and puts it in place, in one step. */
void output_commit(Output *output);

/* Part of a file to come. Its bytes are `data`; without that, a range of the file at `path`; without either, zeros. */
typedef struct {
    const char *data, *path;
    uint64_t offset, size;
} Piece;
typedef LIST(Piece) Pieces;

uint64_t pieces_size(const Pieces *pieces);

/* One piece for bytes, which are not copied; and a copy of pieces that are in memory, or zeros. */
Pieces pieces_of(Arena *arena, Bytes bytes);
Bytes pieces_join(Arena *arena, const Pieces *pieces);

void output_pieces(Output *output, const Pieces *pieces);
void file_write_pieces(Diagnostics *diagnostics, const char *path, const Pieces *pieces);

/* Whether a regular file holds exactly these pieces. It is read only as far as the first difference. */
bool file_holds(Diagnostics *diagnostics, const char *path, const Pieces *pieces);

/* Makes a folder and those above it. False, with `errno` set, if that fails. */
bool folder_create(const char *path);

/* Where temporary files belong. */
const char *folder_temporary(void);

/* Makes a folder of its own inside `parent`, to be removed with the arena, and returns its absolute path. */
const char *folder_create_scratch(Diagnostics *diagnostics, const char *parent);
#define SCRATCH_PREFIX "tenon-scratch."

/* Removes a file, or a folder and everything in it, as far as it can. */
void folder_remove(const char *path);

/* The names in a folder, in no order; none if it cannot be read. */
Strings folder_list(Arena *arena, const char *path);

/* The last part of a path, and what comes before it ("." if nothing does). */
const char *path_name(const char *path);
const char *path_folder(Arena *arena, const char *path);

/* "FOLDER/NAME". */
const char *path_join(Arena *arena, const char *folder, const char *name);

/* The path as seen from any folder. */
const char *path_absolute(Diagnostics *diagnostics, const char *path);

/* The same without links, `.` or `..`, as it will be once any missing folders in it are made. */
const char *path_resolve(Diagnostics *diagnostics, const char *path);

#endif
