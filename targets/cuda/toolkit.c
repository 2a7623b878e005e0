/* The CUDA Toolkit, which is looked for only when something is built for a GPU. */
#include "core/support/file.h"
#include "core/support/process.h"
#include "targets/cuda/cuda.h"
#include "targets/cuda/device.h"

#include <stdlib.h>
#include <string.h>

#define USUAL_HOME "/usr/local/cuda"
#define DEFAULT_ARCHITECTURES "sm_80"

/* A quarter of a short run of ptxas goes to page faults, unless its heap is one piece in huge pages. */
#define HUGE_HEAP \
    "GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=33554432:glibc.malloc.mmap_threshold=33554432"

enum { OLDEST_ARCHITECTURE = 80, NEWEST_ARCHITECTURE = 999 };

/* The newest comes first, since a cubin also runs on later GPUs of its generation. */
const char *cuda_resolve_architectures(Diagnostics *diagnostics, const char *list) {
    bool is_chosen[NEWEST_ARCHITECTURE + 1] = {false};
    Strings names = text_split(diagnostics->arena, list ? list : DEFAULT_ARCHITECTURES, ',');
    LIST_FOR_EACH (name, &names) {
        const char *digits = text_starts_with(*name, "sm_") ? *name + strlen("sm_") : "";
        long number = digits[strspn(digits, "0123456789")] ? 0 : strtol(digits, NULL, 10);
        if (number < OLDEST_ARCHITECTURE || number > NEWEST_ARCHITECTURE)
            diagnostics_fail(diagnostics, NO_LOCATION,
                             "--cuda-arch takes sm_80 and later GPUs, as in sm_80,sm_90, but not '%s'", *name);
        is_chosen[number] = true;
    }
    Text text = {.arena = diagnostics->arena};
    for (int number = NEWEST_ARCHITECTURE; number; number--)
        if (is_chosen[number])
            text_print(&text, "%ssm_%d", text.size ? "," : "", number);
    return text_string(&text);
}

static const char *find_ptxas(Diagnostics *diagnostics) {
    Arena *arena = diagnostics->arena;
    const char *home = getenv("CUDA_HOME");
    const char *path = process_find(arena, home && *home ? text_format(arena, "%s/bin/ptxas", home) : "ptxas");
    if (!path && !(home && *home))
        path = process_find(arena, USUAL_HOME "/bin/ptxas");
    char *real = path ? realpath(path, NULL) : NULL;
    if (!real)
        diagnostics_fail(diagnostics, NO_LOCATION,
                         "--target cuda needs the CUDA Toolkit, but its ptxas was not found; install it, and put its "
                         "bin folder in PATH or name it in CUDA_HOME");
    path = text_format(arena, "%s", real);
    free(real);
    return path;
}

/* It lies beside ptxas, in NVIDIA's layout or in Debian's, unless that ptxas is a wrapper. */
static const char *find_libdevice(Diagnostics *diagnostics) {
    Arena *arena = diagnostics->arena;
    const char *root = path_folder(arena, path_folder(arena, find_ptxas(diagnostics)));
    const char *folders[] = {text_format(arena, "%s/nvvm", root),
                             text_format(arena, "%s/lib/nvidia-cuda-toolkit", root), USUAL_HOME "/nvvm"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        const char *path = text_format(arena, "%s/libdevice/libdevice.10.bc", folders[i]);
        if (file_exists(path))
            return path;
    }
    diagnostics_fail(diagnostics, NO_LOCATION, "the CUDA Toolkit in %s has no nvvm/libdevice/libdevice.10.bc", root);
}

Bytes toolkit_libdevice(Diagnostics *diagnostics) {
    return file_map(diagnostics, find_libdevice(diagnostics));
}

const char *cuda_toolkit_identity(Diagnostics *diagnostics) {
    const char *ptxas = find_ptxas(diagnostics);
    const char *version = process_check(diagnostics, (const char *[]){ptxas, "--version", NULL});
    Hash program = {0}, libdevice = {0};
    file_digest(ptxas, &program);
    file_digest(find_libdevice(diagnostics), &libdevice);
    Hash hash = hash_combine(hash_string(version), hash_combine(program, libdevice));
    const char *release = strstr(version, "release ");
    release = release ? release : version;
    return text_format(diagnostics->arena, "CUDA %.*s (%s)", (int)strcspn(release, "\n"), release,
                       hash_digits(hash).text);
}

Bytes toolkit_assemble(Diagnostics *diagnostics, Bytes ptx, const char *architecture) {
    Arena *arena = diagnostics->arena;
    const char *folder = folder_create_scratch(diagnostics, folder_temporary());
    file_write(diagnostics, text_format(arena, "%s/unit.ptx", folder), ptx);
    const char *arguments[] = {find_ptxas(diagnostics), "-arch", architecture, "unit.ptx", "-o", "unit.cubin", NULL};
    Text printed = {.arena = arena};
    if (process_run(diagnostics, &(Process){.arguments = arguments, .folder = folder, .setting = HUGE_HEAP}, &printed))
        diagnostics_fail(diagnostics, NO_LOCATION, "ptxas cannot assemble a kernel for %s: %s", architecture,
                         text_string(&printed));
    return file_read(diagnostics, text_format(arena, "%s/unit.cubin", folder));
}
