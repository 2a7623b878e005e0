/* Whole files. A failure stops the work with the path and the system's reason. */
#ifndef TENON_CORE_SUPPORT_FILE_H
#define TENON_CORE_SUPPORT_FILE_H

#include "core/support/diagnostics.h"

/* A copy of the contents, followed by a zero byte, in the diagnostics' arena. Pipes can be read too. */
Bytes file_read(Diagnostics *diagnostics, const char *path);

#endif
