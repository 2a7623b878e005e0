#include "targets/cpu/schedule.h"

Node *cpu_schedule(Context *context, Node *function, const Machine *machine) {
    (void)context;
    (void)machine;
    return function;
}
