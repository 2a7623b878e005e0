/* The GCD test. Two addresses that grow alike from trip to trip differ by a constant, by a multiple of that growth, and
 * by a multiple of the greatest common divisor of their strides in the body's own loops. Different trips meet only if
 * the three can add up to zero. With 8 trips of `i`, and `j` an inner loop:
 *
 *     A[8 * j + i] += B[i]          apart
 *     A[j + i] += B[i]              not apart
 *     A[i] = 0; A[i + 1] = B[i]     not apart
 */
#include "targets/lower/dependence.h"

#include "core/ir/notation.h"
#include "core/support/integer.h"
#include "targets/lower/common.h"

#include <stdlib.h>

/* Larger strides and distances are not looked into, so that the arithmetic cannot overflow. */
#define LONGEST_STEP ((int64_t)1 << 40)

typedef struct {
    Context *context;
    Node *trip;
    NodeList bindings, loops; /* Those inside the body. */
} LoopBody;

/* `start + stride * trip + period * any integer`. The start is NULL if the address has no such form. */
typedef struct {
    Node *start, *stride;
    int64_t period;
} Address;

static bool is_short_step(const Node *node) {
    return node_is(node, NODE_INTEGER) && node->value.integer > -LONGEST_STEP && node->value.integer < LONGEST_STEP;
}

static Node *at_zero(Context *context, Node *index, Node *variable) {
    return node_replace(context, index, variable, make_integer(context, variable->dtype, 0));
}

static Address analyze(const LoopBody *body, const Node *access) {
    Context *context = body->context;
    Node *index = access->operands[access_first_index(access)];
    for (size_t i = body->bindings.count; i-- > 0;) {
        Node *const *binding = body->bindings.items[i]->operands;
        index = node_replace(context, index, binding[BIND_VARIABLE], binding[BIND_VALUE]);
    }
    Address address = {.stride = index->summary ? NULL : stride_of(context, index, body->trip)};
    if (!address.stride)
        return address;
    LIST_FOR_EACH (loop, &body->loops) {
        Node *variable = (*loop)->operands[FOR_VARIABLE], *stride = stride_of(context, index, variable);
        if (!is_short_step(stride))
            return address;
        address.period = integer_common_divisor(address.period, llabs(stride->value.integer));
        index = at_zero(context, index, variable);
    }
    address.start = at_zero(context, index, body->trip);
    return address;
}

static bool never_meet(const LoopBody *body, Address a, Address b) {
    Context *context = body->context;
    if (!a.start || !b.start || a.stride != b.stride)
        return false;
    Node *distance = simplify(context, MINUS(a.start, b.start));
    int64_t period = integer_common_divisor(a.period, b.period), trips = axis_extent(body->trip)->value.integer;
    if (!is_short_step(distance) || !is_short_step(a.stride))
        return !period && node_is_integer(distance, 0) && prove(context, NOT_EQUAL(a.stride, 0));
    for (int64_t apart = 1 - trips; apart < trips; apart++) {
        int64_t gap = distance->value.integer + apart * a.stride->value.integer;
        if (apart && (period ? gap % period : gap) == 0)
            return false;
    }
    return true;
}

Map find_derived_pointers(Context *context, Node *function) {
    Map pointers = {.arena = context->arena};
    NodeList bindings = node_collect(context, function, NODE_BIND);
    LIST_FOR_EACH (binding, &bindings)
        if ((*binding)->operands[BIND_VARIABLE]->dtype.code == TYPE_HANDLE)
            map_put(&pointers, (*binding)->operands[BIND_VARIABLE], *binding);
    return pointers;
}

static bool may_conflict(const LoopBody *body, const Map *derived_pointers, const Node *store, const Node *access) {
    const Node *written = store->operands[ACCESS_BUFFER], *other = access->operands[ACCESS_BUFFER];
    Node *pointer = written->operands[BUFFER_DATA], *other_pointer = other->operands[BUFFER_DATA];
    if (pointer != other_pointer)
        return map_get(derived_pointers, pointer) || map_get(derived_pointers, other_pointer);
    return !dtype_equal(written->dtype, other->dtype) || !never_meet(body, analyze(body, store), analyze(body, access));
}

bool trips_are_apart(Context *context, const Map *derived_pointers, Node *statement, Node *trip) {
    LoopBody body = {context, trip, node_collect(context, statement, NODE_BIND),
                     node_collect(context, statement, NODE_FOR)};
    NodeList stores = node_collect(context, statement, NODE_STORE),
             accesses = node_collect(context, statement, NODE_LOAD);
    LIST_FOR_EACH (store, &stores)
        LIST_PUSH(context->arena, &accesses, *store);
    LIST_FOR_EACH (store, &stores)
        LIST_FOR_EACH (access, &accesses)
            if (may_conflict(&body, derived_pointers, *store, *access))
                return false;
    return true;
}
