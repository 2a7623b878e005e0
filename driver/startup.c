/* LLVM's static constructors register some thousands of options, which takes longer than a build with nothing to do.
 * startup.ld collects them, and they run when code is first generated. A program linked without it has run them. */
#include "driver/startup.h"

#include <threads.h>

typedef void (*Constructor)(void);
extern const Constructor llvm_constructors_start[] __attribute__((weak)), llvm_constructors_end[] __attribute__((weak));

static void construct(void) {
    for (const Constructor *constructor = llvm_constructors_start; constructor != llvm_constructors_end; constructor++)
        (*constructor)();
}

void startup_llvm(void) {
    static once_flag once = ONCE_FLAG_INIT;
    call_once(&once, construct);
}
