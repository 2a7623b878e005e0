/* Reads the text of a script from its file. */
#ifndef TENON_CORE_SCRIPT_OPEN_H
#define TENON_CORE_SCRIPT_OPEN_H

#include "core/support/diagnostics.h"

/* `file_read` for a script. A long file is refused unread if its size or its beginning shows that it is past a limit,
 * or is no script. */
Bytes script_open(Diagnostics *diagnostics, const char *path);

/* Fails if the text is binary, or in a known other format. */
void script_require_text(Diagnostics *diagnostics, const char *path, Bytes text);

#endif
