#include "driver/progress.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LONGEST_NAME = 50 };

static bool terminal_can_redraw(void) {
    const char *terminal = getenv("TERM");
    return isatty(STDERR_FILENO) && !(terminal && !strcmp(terminal, "dumb"));
}

void progress_show(const char *doing, const char *name) {
    char shown[LONGEST_NAME + 1] = {0};
    for (size_t i = 0; i < LONGEST_NAME && name[i]; i++)
        shown[i] = isprint((unsigned char)name[i]) ? name[i] : '?';
    if (terminal_can_redraw())
        fprintf(stderr, "\r%s %s\033[K", doing, shown);
}

void progress_clear(void) {
    if (terminal_can_redraw())
        fputs("\r\033[K", stderr);
}
