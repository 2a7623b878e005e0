#include "core/plan/plan.h"

Node *plan_module(Context *context, Node *module, const Machine *machine) {
    (void)context;
    (void)machine;
    return module;
}
