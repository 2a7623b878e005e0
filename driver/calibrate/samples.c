#include "driver/calibrate/samples.h"

#include "core/support/spelling.h"

#include <ctype.h>
#include <string.h>

#define ARRAY_SUFFIX ".npy"

static int by_name(const void *first, const void *second) {
    return strcmp(*(const char *const *)first, *(const char *const *)second);
}

/* Hidden files, such as the copies that macOS leaves, are passed over. */
static Strings visible_names(Arena *arena, const char *folder) {
    Strings all = folder_list(arena, folder), names = {0};
    LIST_FOR_EACH (name, &all)
        if (**name != '.')
            LIST_PUSH(arena, &names, *name);
    if (names.count)
        qsort(names.items, names.count, sizeof *names.items, by_name);
    return names;
}

/* As `1.npy` and `input_1.npy` do for position 1. */
static bool ends_in_position(Arena *arena, const char *file, int position) {
    const char *ending = text_format(arena, "%d" ARRAY_SUFFIX, position);
    if (!text_ends_with(file, ending))
        return false;
    size_t before = strlen(file) - strlen(ending);
    return !before || !isdigit((unsigned char)file[before - 1]);
}

/* NULL unless exactly one of the files is meant. */
static const char *file_for(Arena *arena, const Strings *files, const TenonFunction *function, int position) {
    const char *named = text_format(arena, "%s" ARRAY_SUFFIX, function->specs[position].name);
    if (text_is_among(named, LIST_ITEMS(files)))
        return named;
    if (function->parameter_count == 1 && files->count == 1)
        return files->items[0];
    Strings numbered = {0};
    LIST_FOR_EACH (file, files)
        if (ends_in_position(arena, *file, position))
            LIST_PUSH(arena, &numbered, *file);
    return numbered.count == 1 ? numbered.items[0] : NULL;
}

static Strings read_sample(Command *command, Arena *arena, const char *folder, const TenonFunction *function) {
    Strings names = visible_names(arena, folder), files = {0}, words = {0};
    LIST_FOR_EACH (name, &names)
        if (text_ends_with(*name, ARRAY_SUFFIX))
            LIST_PUSH(arena, &files, *name);
    for (int i = 0; i < function->parameter_count; i++) {
        const char *file = file_for(arena, &files, function, i), *parameter = function->specs[i].name;
        const char *path = file ? path_join(arena, folder, file) : NULL;
        if (!path || text_is_among(path, LIST_ITEMS(&words)))
            diagnostics_fail(command->diagnostics, NO_LOCATION,
                             "the sample %s needs one file for '%s', such as %s" ARRAY_SUFFIX " or %d" ARRAY_SUFFIX
                             "; it has %s",
                             folder, parameter, parameter, i, files.count ? names_text(arena, &files) : "no arrays");
        LIST_PUSH(arena, &words, path);
    }
    return words;
}

Samples samples_find(Command *command, Arena *arena, const TenonFunction *function) {
    const Strings *folders = &command->options[OPTION_SAMPLES];
    Samples samples = {0};
    if (command->operands.count > 1 || !folders->count)
        LIST_PUSH(arena, &samples, call_own_arguments(command));
    LIST_FOR_EACH (folder, folders) {
        size_t before = samples.count;
        Strings names = visible_names(arena, *folder);
        LIST_FOR_EACH (name, &names)
            if (file_is_folder(path_join(arena, *folder, *name)))
                LIST_PUSH(arena, &samples, read_sample(command, arena, path_join(arena, *folder, *name), function));
        if (samples.count == before)
            diagnostics_fail(command->diagnostics, NO_LOCATION, "--samples %s: %s", *folder,
                             file_is_folder(*folder) ? "it has no subfolders; give each sample one, with its .npy files"
                                                     : "there is no such folder");
    }
    return samples;
}
