/* The runtime, as files that are built into `tenon` (targets/runtime/join.cmake). */
#ifndef TENON_TARGETS_LIBRARY_EMBEDDED_H
#define TENON_TARGETS_LIBRARY_EMBEDDED_H

#include "core/support/embed.h"

extern const char RUNTIME_KEY[], RUNTIME_OPTIONS[];
DECLARE_EMBEDDED(RUNTIME_TYPES);
DECLARE_EMBEDDED(RUNTIME_PRELUDE);
DECLARE_EMBEDDED(RUNTIME_SOURCE);
DECLARE_EMBEDDED(RUNTIME_OBJECT);

#endif
