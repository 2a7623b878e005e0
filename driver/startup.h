/* The part of the program's start that waits until it is needed. */
#ifndef TENON_DRIVER_STARTUP_H
#define TENON_DRIVER_STARTUP_H

/* Must come before `target_generate`. */
void startup_llvm(void);

#endif
