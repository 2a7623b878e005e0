/* Whether the trips of a loop over flat buffers can run side by side. */
#ifndef TENON_TARGETS_LOWER_DEPENDENCE_H
#define TENON_TARGETS_LOWER_DEPENDENCE_H

#include "core/ir/node.h"

/* The set of a function's handles that it computes itself, and that may therefore point into any other's memory. */
Map find_derived_pointers(Context *context, Node *function);

/* True if no trip of the body, along an axis of constant extent, can touch an element that another trip writes. */
bool trips_are_apart(Context *context, const Map *derived_pointers, Node *body, Node *trip);

#endif
