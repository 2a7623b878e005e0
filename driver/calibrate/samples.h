/* The calls on which `tenon calibrate` measures errors. */
#ifndef TENON_DRIVER_CALIBRATE_SAMPLES_H
#define TENON_DRIVER_CALIBRATE_SAMPLES_H

#include "driver/call/call.h"

/* Each is the words of one call's arguments. */
typedef LIST(Strings) Samples;

/* The command's own ARGs if it has any, and then each subfolder of --samples, by name. There is at least one.
 * They are made in `arena`. */
Samples samples_find(Command *command, Arena *arena, const TenonFunction *function);

#endif
