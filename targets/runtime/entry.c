/* The linked runtime's one symbol. Emitted C omits this file.
 *
 * Two static libraries in one program share it, and so one pool of threads. */
#include "targets/runtime/runtime.h"

#ifndef TENON_KEY
#define TENON_KEY(name) name
#endif

#ifdef _WIN32
__attribute__((selectany))
#else
__attribute__((weak, visibility("hidden")))
#endif
const TenonRuntime TENON_KEY(tenon_runtime) = TENON_RUNTIME_FUNCTIONS;
