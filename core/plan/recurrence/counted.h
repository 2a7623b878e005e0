/* The parts of `fuse_loops`. */
#ifndef TENON_CORE_PLAN_RECURRENCE_COUNTED_H
#define TENON_CORE_PLAN_RECURRENCE_COUNTED_H

#include "core/ir/make.h"

/* A LOOP whose number of trips is known when it starts. Its body is some statements and then an `if`, one arm of which
 * ends in the REPEAT. */
typedef struct {
    Context *context;
    const Node *loop;
    Node *trip;          /* An axis that counts the trips. */
    NodeList statements; /* Those of a trip that goes on, without the REPEAT and without what only names a scalar. */
    const Node *next;    /* The LIST of the REPEAT's values. */
    NodeList ending;     /* The statements that follow the last trip, and the loop's value after them. */
    Node *result;
    Map scalars; /* Each scalar that the loop defines, in terms of `trip`. */
} CountedLoop;

/* counted.c */

/* `places` numbers the function's variables in the order in which they first stand. False for any other loop. */
bool count_loop(const Node *loop, const Map *places, CountedLoop *counted);

/* A node of the loop's body with its scalars in terms of `trip`. */
Node *in_trip(const CountedLoop *counted, Node *node);

/* collect.c: a trip's statements without the copies that can be saved. A trip fills each of the temporary buffers. */
Node *collect_in_place(Context *context, Node *trip, const Map *temporaries);

/* trips.c: an INVOKE that makes all trips, and defines the loop's tensors as they are after them. NULL if none can. */
Node *invoke_trips(const CountedLoop *counted);

#endif
