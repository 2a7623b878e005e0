/* Keeps a command from writing over the user's files. A subcommand reads its inputs, then claims every output, and
 * only then writes. Its inputs are all files that were read through its diagnostics, however it came by their names,
 * and those on its command line. */
#ifndef TENON_DRIVER_CLAIM_H
#define TENON_DRIVER_CLAIM_H

#include "driver/command.h"

#define PRECISIONS_TITLE "# Chosen by tenon calibrate"
#define STAMP_TITLE "The stamp of a library from Tenon: "

/* What an output is, and so what it may replace: a file of that kind from Tenon, or an empty one. */
typedef enum {
    CLAIM_ANY, /* It replaces any file: the user has allowed that, or the file is known to be Tenon's. */
    CLAIM_NEW, /* It replaces none: the user may have edited what Tenon wrote. The error suggests --force. */
    CLAIM_LIBRARY,
    CLAIM_LINKED, /* A library, or the archive that a build system has made of its stamp. */
    CLAIM_HEADER,
    CLAIM_WEIGHTS,
    CLAIM_EMITTED,
    CLAIM_REPORT,
    CLAIM_TRACE,
    CLAIM_STAMP,
    CLAIM_ARRAY,
    CLAIM_PRECISIONS,
    CLAIM_ARCHIVE, /* What one step hands to the next. */
} ClaimKind;

/* Stops the work if the path leads to an input, to another output, or to a file that its kind may not replace.
 * A NULL path is no output. */
void claim_output(Command *command, const char *path, ClaimKind kind);

/* Whether there is a file of that kind from Tenon at the path. */
bool claim_recognizes(Command *command, const char *path, ClaimKind kind);

#endif
