#include "core/support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

Bytes file_read(Diagnostics *diagnostics, const char *path) {
    struct stat status;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0 || fstat(descriptor, &status))
        diagnostics_fail(diagnostics, NO_LOCATION, "cannot read %s: %s", path, strerror(errno));
    char *data = NULL;
    size_t size = 0, capacity = 0;
    ssize_t got = 0;
    do {
        size += (size_t)got;
        if (size + 1 >= capacity)
            data = list_grow(diagnostics->arena, data, &capacity, (size_t)status.st_size + 4096, 1);
    } while ((got = read(descriptor, data + size, capacity - size - 1)) > 0);
    int error = errno;
    close(descriptor);
    if (got < 0)
        diagnostics_fail(diagnostics, NO_LOCATION, "cannot read %s: %s", path, strerror(error));
    return (Bytes){data, size};
}
