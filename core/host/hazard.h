/* Hazards: the ways in which computing a scalar in host code can go wrong. */
#ifndef TENON_CORE_HOST_HAZARD_H
#define TENON_CORE_HOST_HAZARD_H

#include "core/ir/make.h"

/* A hazard is a Failure, or this. */
enum { HAZARD_OVERFLOW = FAILURE_COUNT };

const char *hazard_text(int hazard);

/* The condition under which computing the value does not meet the hazard; NULL if it never does. */
Node *hazard_absence(Context *context, int hazard, Node *value);

/* One node, whose operands are defused already, in a form that cannot trap. It has the same value where it is safe. */
Node *hazard_defuse(Context *context, Node *node);

#endif
