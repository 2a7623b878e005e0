/* A call of a library's function with arguments from the command line, for `run`, `bench` and `calibrate`. */
#ifndef TENON_DRIVER_CALL_CALL_H
#define TENON_DRIVER_CALL_CALL_H

#include "core/support/json.h"
#include "driver/arrays/array.h"
#include "driver/command.h"
#include "targets/runtime/manifest.h"

static inline DataType spec_dtype(const TenonSpec *spec) {
    return (DataType){(uint8_t)spec->dtype, (uint8_t)(spec->dtype >> 8), (uint16_t)(spec->dtype >> 16)};
}

typedef struct Emulation Emulation;
typedef LIST(double) Times;

typedef struct {
    Command *command;
    const Emulation *emulation; /* NULL if the library is loaded here. */
    uint64_t seed;
    const TenonLibrary *library;
    const TenonFunction *function;
    const json_t *exposed; /* The names of the --dump values that end its results, or NULL. */

    /* One for each parameter, and then for each result. */
    TenonWord *words;
    TenonTensor *tensors;
    TenonWord *scalars;
} Call;

/* Loads the first operand, which is built first if it is a script, and finds the entry. */
Call *call_open(Command *command);

/* The command's other operands. (arguments.c) */
Strings call_own_arguments(const Command *command);

/* Reads an argument from each word. Arguments that are left out can be made up from their types. */
typedef enum { REFUSE_MISSING, INVENT_MISSING } MissingArguments;
void call_pass_arguments(Call *call, Strings words, MissingArguments missing);

/* Calls, or stops the work with the library's message. `timings` may be NULL. */
void call_invoke(Call *call, TenonTiming *timings);

/* Copies of the results; for a PrimFunc, of its buffers first. */
typedef LIST(Array) Arrays;
Arrays call_results(Call *call);

/* Calls, and returns copies of the results after freeing them. */
Arrays call_for_results(Call *call);

/* Frees the results, as must be done before the next call. */
void call_release(Call *call);

#endif
