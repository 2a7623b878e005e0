/* The instructions that sums of products can run on. */
#ifndef TENON_CORE_PLAN_PRODUCT_DOT_H
#define TENON_CORE_PLAN_PRODUCT_DOT_H

#include "core/ir/dtype.h"
#include "core/ir/intrinsic.h"
#include "core/plan/machine.h"

/* In each lane, it multiplies `terms` neighbouring elements of two factors, and adds them all to one sum. */
typedef struct {
    const char *name;
    unsigned features;    /* The MachineFeatures that it needs. */
    DataType left, right; /* The left factor is broadcast, and the right one lies in panels. */
    DataType sum;
    int terms;
    double cost; /* The time of a term, beside 1 for float32. */

    Intrinsic intrinsic;
    bool swaps;      /* The intrinsic takes the right factor first. */
    bool adds_apart; /* The addition is an instruction of its own, which takes a register but only one cycle. */
} Dot;

/* Whether its terms take two instructions, each for half of them. */
static inline bool dot_is_split(const Dot *dot) {
    return dot->terms * dot->left.bits > dot->sum.bits;
}

/* DOT_BYTE_PAIRS keeps two sums of 16 bits in a lane. They hold this many terms of a signed byte and four bits. */
enum { MOST_PAIRED_TERMS = 32 };

/* The rows that the machine has, in turn, beginning with NULL and ending with it. Of two that cost the same, the
 * earlier is the better. */
const Dot *next_dot(const Machine *machine, const Dot *dot);

/* The machine's first row for those factors, or NULL. */
const Dot *find_dot(const Machine *machine, DataType left, DataType right);

/* Multiplication and addition in the factors' own dtype, which every machine has for every dtype. */
const Dot *plain_dot(void);

/* The machine for which two CPUs code their weights. Either can take the other's integers, at some cost, so it has the
 * instructions of both for those. It has the others only if both do. */
Machine machine_in_common(const Machine *first, const Machine *second);

const Dot *dot_named(const char *name); /* NULL if there is none. */
bool machine_has_intrinsic(const Machine *machine, Intrinsic intrinsic);

#endif
