/* Builds a model with some choice of precisions, calls it on the samples, and compares its results with float32's. */
#ifndef TENON_DRIVER_CALIBRATE_TRIAL_H
#define TENON_DRIVER_CALIBRATE_TRIAL_H

#include "driver/calibrate/samples.h"

typedef struct {
    double error;           /* The greatest relative error of any result for any sample. */
    size_t rows, same_rows; /* Of the first float result; and those whose largest element is still in its place. */
    double seconds;         /* Of the quickest call with the first sample, if it was timed. */
} Outcome;

typedef struct {
    Command *command;
    const char *entry;
    const char *path; /* Where each trial's choices are written. */
    Samples samples;
    LIST(Arrays) wanted; /* For each sample. */
    Outcome exact;       /* That of float32. */
} Trials;

/* Finds the samples, and their results in float32. */
Trials *trials_open(Command *command);

/* `choices` is the text of a precision file. */
typedef enum { UNTIMED, TIMED } Timing;
Outcome trials_run(Trials *trials, Bytes choices, Timing timing);

#endif
