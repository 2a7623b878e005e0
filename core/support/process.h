/* Other programs. They are started with argument vectors, never through a shell. */
#ifndef TENON_CORE_SUPPORT_PROCESS_H
#define TENON_CORE_SUPPORT_PROCESS_H

#include "core/support/diagnostics.h"

/* The path of a program, which is looked up in PATH unless its name holds a slash; NULL if there is none. */
const char *process_find(Arena *arena, const char *name);

typedef struct {
    const char *const *arguments; /* The program first, and NULL last. */
    const char *folder;           /* Where it runs; NULL means here. */
    const char *setting;          /* "NAME=value" to put in its environment, or NULL. */

    /* If set, takes each line that the program prints, without its newline, and says whether to keep it. */
    bool (*filter)(void *state, const char *line);
    void *state;

    /* If set, the files that stand for its standard input, output and error. Nothing is then taken as printed. */
    const char *streams[3];
} Process;

/* Runs a program to its end, and appends its standard output and error to `printed`. Gives its exit status, or 128
 * plus the signal that ended it. Stops the work if it cannot start. If this process dies, the program is told
 * to end. */
int process_run(Diagnostics *diagnostics, const Process *process, Text *printed);

/* Runs a program and returns what it printed. If it fails, stops the work with that text. */
const char *process_check(Diagnostics *diagnostics, const char *const *arguments);
const char *process_check_in(Diagnostics *diagnostics, const char *folder, const char *const *arguments);

#endif
