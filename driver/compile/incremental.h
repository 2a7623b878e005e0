/* An incremental build: it does only what neither the store nor the library in place makes needless. */
#ifndef TENON_DRIVER_COMPILE_INCREMENTAL_H
#define TENON_DRIVER_COMPILE_INCREMENTAL_H

#include "driver/compile/pipeline.h"
#include "driver/compile/previous.h"
#include "driver/link/link.h"

typedef struct Build {
    Command *command;
    Request *request;
    Store *store;
    Timeline timeline;
    const char *library; /* Its path. */
    const char *linked;  /* Where it is written: there, or at --link-to, or NULL if --stamp alone stands for it. */
    bool is_temporary;   /* It lies in the work folder. */
    const char *folder;
    int lock;        /* On the work folder. */
    Hash folder_key; /* If that is in the store. */

    Recipe *recipe;
    Plan *plan;    /* NULL if the store had the recipe and all that it names. */
    Hash identity; /* Of the library: see `link_identity`. */
    Parts parts;
    PreviousLibrary previous;
    Tasks missing; /* What the store lacked. */
    bool library_is_stale, weights_are_stale;
} Build;

/* Builds the library at `path` and its header, or with a NULL path one in the work folder. No other build touches
 * that before `build_close`. */
const Build *build_run(Command *command, const char *const *files, size_t file_count, const char *path);

/* Lets go of the work folder and the store. */
void build_close(const Build *build);

/* folder.c */

/* The library that is built if the user names none. The second is for an emulator. */
#define OWN_LIBRARY "libmodel.so"
#define OWN_ARCHIVE "libmodel.a"

/* Chooses the work folder for the library at `path`, which may be NULL. Waits for its lock, and sets all paths. */
void build_open_folder(Build *build, const char *path);

const char *build_path(const Build *build, const char *name); /* Of a file in it. */
void build_clear_folder(const Build *build);                  /* Removes what the last build's steps left. */
uint64_t build_folder_size(const Build *build);

/* execute.c */

/* Has Ninja run the missing tasks, and moves their products into the store. */
void build_execute(Build *build);

/* outputs.c. All of these need the recipe. */

/* Sets the library's identity, and decides which outputs are stale. */
void build_check_outputs(Build *build);

/* The value of --fill, if the library has weights to put there; otherwise NULL. */
const char *build_library_to_fill(const Build *build);

/* Stops the work if an output would replace a file of the user's (driver/claim.h). */
void build_claim_outputs(const Build *build);

/* Writes those that are stale. Their parts must have been found. */
void build_write_outputs(const Build *build);

/* record.c */

/* The files of a record, in the work folder. */
#define RECORD_FILE "tenon.json"
#define SCRIPTS_FILE "tenon.scripts"

/* Writes what happened: in the work folder for `explain` and `graph`, and for --report and --trace. */
void build_record(Build *build);

/* The record of the last build in the -B folder, else of the last one run from here, else of the last one of all. */
json_t *record_load(Command *command);

#endif
