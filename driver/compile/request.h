/* What a command line asks to have built. */
#ifndef TENON_DRIVER_COMPILE_REQUEST_H
#define TENON_DRIVER_COMPILE_REQUEST_H

#include "core/support/json.h"
#include "driver/command.h"
#include "driver/compile/precision_file.h"
#include "driver/compile/sources.h"
#include "targets/target.h"

typedef struct {
    Command *command;
    Sources *sources;     /* The caller must pass them to `sources_weigh`. */
    LIST(Target) targets; /* One for each CPU. */
    PrecisionOption *precision;
    const char *compiler;                             /* The C compiler's command, or NULL if none is needed. */
    const char *compiler_identity, *toolkit_identity; /* "" if unused. The toolkit is CUDA's. */

    const char *library, *name, *prefix; /* "libNAME.so", NAME, and a C identifier. */
    bool is_shared, has_external_weights;
    bool compiles_runtime; /* The compiler makes the runtime too, in place of the object that Tenon holds. */
} Request;

/* Checks the options and opens the sources. Only the last part of `library` counts. */
Request *request_create(Command *command, const char *const *files, size_t file_count, const char *library);

/* Whether a path ends as a shared library does on some platform. */
bool is_shared_library(const char *path);

/* The value of -o, which must name a library. */
const char *request_library(const Command *command);

/* The path of NAME.h, beside a file. */
const char *request_header(const Request *request, const char *beside);

/* The hash of all that is asked for but the weights. */
Hash request_hash_without_weights(const Request *request);

/* Requests with equal hashes have equal recipes. */
Hash request_hash(const Request *request);

/* The function that `run` and `bench` call. */
const char *request_entry(const Command *command);

#endif
