/* A build's work folder: where it is, its lock, and which files in it are the build's own. */
#include "driver/claim.h"
#include "driver/compile/incremental.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define OWN_FILE_PREFIX "tenon-"
#define PREVIOUS_FILE "tenon.previous"
#define LOCK_FILE "tenon.lock"

const char *build_path(const Build *build, const char *name) {
    return path_join(build->command->arena, build->folder, name);
}

/* Whether the next build may remove a file of that name. */
static bool is_leftover(const char *name) {
    return task_names_file(name) || text_starts_with(name, SCRATCH_PREFIX);
}

/* A -B folder may hold the user's files too, but none under a name that a build would write or remove. Another build
 * may start here meanwhile. It makes its lock before any other file, so the lock is looked for again after the listing.
 */
static void check_new_folder(const Build *build) {
    static const char *const written[] = {RECORD_FILE, SCRIPTS_FILE, OWN_FILE_PREFIX OWN_LIBRARY,
                                          OWN_FILE_PREFIX OWN_ARCHIVE, PREVIOUS_FILE};
    const char *lock = build_path(build, LOCK_FILE);
    if (file_exists(lock) || claim_recognizes(build->command, build_path(build, RECORD_FILE), CLAIM_REPORT))
        return;
    Strings names = folder_list(build->command->arena, build->folder);
    LIST_FOR_EACH (name, &names)
        if ((is_leftover(*name) || text_is_among(*name, written, COUNT_OF(written))) && !file_exists(lock))
            diagnostics_fail(build->command->diagnostics, NO_LOCATION,
                             "%s is in the way, and would be overwritten; give -B a folder of its own",
                             build_path(build, *name));
}

/* In the store, each user has a folder for each output. */
static void choose_folder(Build *build, const char *path) {
    Command *command = build->command;
    if ((build->folder = command_option(command, OPTION_FOLDER))) {
        folder_create(build->folder);
        check_new_folder(build);
        return;
    }
    const char *subject = path_absolute(command->diagnostics, path ? path : build->request->sources->first_path);
    build->folder_key = hash_string(text_format(command->arena, "work folder of %u for %s", geteuid(), subject));
    build->folder = store_folder(build->store, build->folder_key);
}

void build_open_folder(Build *build, const char *path) {
    Command *command = build->command;
    choose_folder(build, path);
    const char *lock = build_path(build, LOCK_FILE);
    int descriptor = folder_create(build->folder) ? open(lock, O_RDWR | O_CREAT | O_CLOEXEC, 0666) : -1;
    if (descriptor < 0)
        diagnostics_fail(command->diagnostics, NO_LOCATION, "cannot write in the work folder %s: %s", build->folder,
                         strerror(errno));
    flock(build->lock = descriptor, LOCK_EX);
    build->library =
        path ? path : build_path(build, text_format(command->arena, OWN_FILE_PREFIX "%s", build->request->library));
    build->linked = command_option(command, OPTION_STAMP) ? command_option(command, OPTION_LINK_TO) : build->library;
    bool is_linked_by_others = command_option(command, OPTION_STAMP) || command_option(command, OPTION_HOLLOW);
    build->previous = (PreviousLibrary){build->store, command->diagnostics,
                                        is_linked_by_others ? build_path(build, PREVIOUS_FILE) : build->library,
                                        .is_second_name = is_linked_by_others};
}

void build_clear_folder(const Build *build) {
    Strings names = folder_list(build->command->arena, build->folder);
    LIST_FOR_EACH (name, &names)
        if (is_leftover(*name))
            folder_remove(build_path(build, *name));
}

uint64_t build_folder_size(const Build *build) {
    Strings names = folder_list(build->command->arena, build->folder);
    uint64_t size = 0;
    LIST_FOR_EACH (name, &names)
        size += file_stamp(build_path(build, *name)).size;
    return size;
}
