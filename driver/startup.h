/* The part of the program's start that waits until it is needed. */
#ifndef TENON_DRIVER_STARTUP_H
#define TENON_DRIVER_STARTUP_H

#include "targets/target.h"

/* Must come before `target_generate`. */
void startup_llvm(void);

/* Says that this process may soon compile a unit for the target, so that another thread can get LLVM ready. */
void startup_rehearse(const Target *target);

/* Ends the program without waiting for that thread. */
_Noreturn void startup_exit(int status);

#endif
