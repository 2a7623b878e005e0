/* The few functions of the C library, wherever its headers can be had. */
#include "targets/runtime/system.h"

#if TENON_HOSTED && !defined(_WIN32)

#include <stdio.h>
#include <stdlib.h>

TENON_INTERNAL void tenon_output(const char *text, size_t size) {
    fwrite(text, 1, size, stdout);
    fflush(stdout);
}

TENON_INTERNAL const char *tenon_setting(const char *name) {
    return getenv(name);
}

TENON_INTERNAL void tenon_print_float(char *text, size_t room, double number, int digits) {
    snprintf(text, room, "%.*g", digits, number);
}

#endif
