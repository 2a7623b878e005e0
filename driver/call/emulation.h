/* Calls of a library that cannot be loaded here. It is linked into a small program (targets/runtime/guest.c), which
 * runs under the user's --emulator once for each request. */
#ifndef TENON_DRIVER_CALL_EMULATION_H
#define TENON_DRIVER_CALL_EMULATION_H

#include "driver/call/call.h"

struct Build;

/* Links the program. The build must have made a static library with --exports. */
Emulation *emulation_open(Command *command, const struct Build *build);

/* As much of the manifest as describes the public functions. */
const TenonLibrary *emulation_library(const Emulation *emulation);

/* Makes from `fewest` to `most` calls, for that long if it can, and leaves the last one's results in the call. Returns
 * the time of each, or stops the work with the library's message. */
Times emulation_call(Call *call, size_t fewest, size_t most, double seconds);

#endif
