/* The `tenon` program. */
#include "driver/command.h"
#include "driver/startup.h"

#include <signal.h>

int main(int count, char **words) {
    signal(SIGXFSZ, SIG_IGN); /* A limit on the size of files is then an error to report, as a full disk is. */
    startup_exit(command_main(count, words));
}
