/* Tenon knows its files by their contents, since a record of them would be lost with the store or in a copy of the
 * folder. Each sign below is in the files of every released version. */
#include "driver/claim.h"

#include "core/support/archive.h"
#include "core/support/file.h"
#include "graphgen/recipe.h"
#include "targets/runtime/manifest.h"

#include <string.h>

/* Signs */

static bool holds(Bytes file, const char *sign) {
    return memmem(file.data, file.size, sign, strlen(sign));
}

static Bytes beginning(Bytes file, size_t size) {
    return (Bytes){file.data, size < file.size ? size : file.size};
}

static bool starts_with(Bytes file, const char *sign) {
    return holds(beginning(file, strlen(sign)), sign);
}

static bool is_header(Bytes file) {
    return starts_with(file, "/* The functions of the library `") && holds(file, "Tenon writes this file");
}

/* The bytes of a hash are mostly different, while small numbers and padding repeat theirs. Fewer than one hash in a
 * hundred million has more repeats than this allows. */
static bool looks_like_hash(const unsigned char *bytes) {
    enum { MOST_REPEATS = 6 };
    int repeats = 0;
    for (size_t i = 0; i < sizeof(Hash); i++)
        repeats += memchr(bytes, bytes[i], i) != NULL;
    return repeats <= MOST_REPEATS;
}

/* The weights are followed by two aligned blocks: zeros, and then their hash. */
static bool is_weights(Bytes file) {
    static const char zeros[(size_t)2 * WEIGHT_ALIGNMENT - sizeof(Hash)];
    if (file.size % WEIGHT_ALIGNMENT || file.size < sizeof zeros + sizeof(Hash))
        return false;
    const char *hash = file.data + file.size - sizeof(Hash);
    return !memcmp(hash - sizeof zeros, zeros, sizeof zeros) && looks_like_hash((const unsigned char *)hash);
}

static bool is_emitted(Bytes file) {
    return holds(file, " Host code, from line ") || holds(file, " A kernel, from line ");
}

static bool is_report(Bytes file) {
    return holds(file, "\"unit_list\"");
}

static bool is_trace(Bytes file) {
    return holds(file, "\"traceEvents\"") && holds(file, "\"driver\"");
}

static bool is_stamp(Bytes file) {
    return starts_with(file, STAMP_TITLE);
}

/* Tenon puts a comma and a space after the last size too, and NumPy does not. Only for rank 0 do they write alike. */
static bool is_array(Bytes file) {
    enum { LONGEST_HEADER = 1024 };
    Bytes header = beginning(file, LONGEST_HEADER);
    return starts_with(file, "\x93NUMPY") && (holds(header, ", ), }") || holds(header, "'shape': (), }"));
}

static bool is_precisions(Bytes file) {
    return holds(file, PRECISIONS_TITLE);
}

/* Most members are named by their keys. */
static bool is_own_member(const char *name) {
    static const char *const others[] = {"manifest.o", "entries.o", "runtime.o",   "cuda.o",
                                         "weights.o",  "weights",   "recipe.json", "header.h"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (!strcmp(name, others[i]))
            return true;
    return hash_parse(name, &(Hash){0});
}

/* An archive to which a user has added an object is theirs. */
static bool is_own_archive(Bytes file) {
    return archive_holds_only(file, is_own_member);
}

/* An archive lists the runtime's symbol, and a shared library in ELF exports the manifest. In the other formats no
 * symbol is sure to be kept, but the name of the runtime's setting is. */
static bool is_library(Bytes file) {
    if (is_archive(file))
        return holds(file, "tenon_runtime_") && is_own_archive(file);
    if (starts_with(file, "\177ELF"))
        return holds(file, TENON_MANIFEST_SYMBOL);
    bool is_wasm = file.size > strlen("asm") && !memcmp(file.data, "\0asm", sizeof "asm");
    bool is_dll = starts_with(file, "MZ"), is_mach_o = starts_with(file, "\xcf\xfa\xed\xfe");
    return (is_wasm || is_dll || is_mach_o) && holds(file, "TENON_NUM_THREADS");
}

/* A thin archive holds only the names of its members, so nothing is lost with it. */
static bool is_linked(Bytes file) {
    return starts_with(file, "!<thin>\n") || is_library(file) || (is_archive(file) && holds(file, STAMP_TITLE));
}

static const struct {
    const char *name;
    bool (*recognizes)(Bytes file);
} kinds[] = {
    [CLAIM_LIBRARY] = {"a library", is_library},
    [CLAIM_LINKED] = {"a library", is_linked},
    [CLAIM_HEADER] = {"a header", is_header},
    [CLAIM_WEIGHTS] = {"a file of weights", is_weights},
    [CLAIM_EMITTED] = {"code", is_emitted},
    [CLAIM_REPORT] = {"a report", is_report},
    [CLAIM_TRACE] = {"a trace", is_trace},
    [CLAIM_STAMP] = {"a stamp", is_stamp},
    [CLAIM_ARRAY] = {"a result", is_array},
    [CLAIM_ARCHIVE] = {"a step's product", is_own_archive},
    [CLAIM_PRECISIONS] = {"a file of precisions", is_precisions},
};

bool claim_recognizes(Command *command, const char *path, ClaimKind kind) {
    if (!kinds[kind].recognizes || !file_exists(path))
        return false;
    Bytes file = file_map(command->diagnostics, path);
    command->diagnostics->files_read.count--; /* This look does not make it an input. */
    return kinds[kind].recognizes(file);
}

/* Claims */

static void refuse_among(const Command *command, const char *path, const char *place, const Strings *inputs) {
    LIST_FOR_EACH (input, inputs)
        if (file_is_same(place, *input))
            command_misused(command, "the input '%s' would be overwritten by the output '%s'; name another output",
                            *input, path);
}

/* Some files on the command line are read only after a build, such as the arrays of `tenon run`. */
static void refuse_inputs(const Command *command, const char *path, const char *place) {
    refuse_among(command, path, place, &command->diagnostics->files_read);
    refuse_among(command, path, place, &command->operands);
    refuse_among(command, path, place, &command->options[OPTION_EXPECT]);
}

static void refuse_foreign_file(Command *command, const char *path, const char *place, ClaimKind kind) {
    FileStamp present = file_stamp(place);
    if (present.exists && kind == CLAIM_NEW)
        diagnostics_fail(command->diagnostics, NO_LOCATION,
                         "%s exists, and would be overwritten; to allow that, pass --force", path);
    if (present.size && kind != CLAIM_ANY && !claim_recognizes(command, place, kind))
        diagnostics_fail(command->diagnostics, NO_LOCATION,
                         "%s is in the way: it is not %s that Tenon wrote, and would be overwritten; move it, or "
                         "name another output",
                         path, kinds[kind].name);
}

void claim_output(Command *command, const char *path, ClaimKind kind) {
    if (!path)
        return;
    const char *place = path_resolve(command->diagnostics, path);
    refuse_inputs(command, path, place);
    if (file_is_folder(place))
        diagnostics_fail(command->diagnostics, NO_LOCATION, "cannot write %s: it is a folder", path);
    if (file_is_stream(path))
        return;
    const char *other = map_get_string(&command->outputs, place);
    if (other)
        command_misused(command, "the outputs '%s' and '%s' are one file; name another", other, path);
    map_put_string(&command->outputs, place, (void *)path);
    refuse_foreign_file(command, path, place, kind);
}
