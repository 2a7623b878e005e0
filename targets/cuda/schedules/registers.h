/* A run of adjacent elements in a thread's registers. Narrow ones lie packed in words, as they do in memory: LLVM would
 * otherwise take each word apart after its load, and put it together again for its store. */
#ifndef TENON_TARGETS_CUDA_SCHEDULES_REGISTERS_H
#define TENON_TARGETS_CUDA_SCHEDULES_REGISTERS_H

#include "targets/cuda/launch.h"

typedef struct {
    DataType dtype;
    Node *slot;           /* The axis that counts its elements. */
    Node *buffer, *first; /* Its cells are these, from that one on. */
    int per_cell;
} HeldRun;

/* Allocates a run, or one for each value of the axis `round` unless that is NULL. */
HeldRun hold_run(Code *code, DataType dtype, Node *slot, Node *round);

/* The element at a place, which must be constant once loops are unrolled. */
Node *held_element(const HeldRun *run, Node *place);

/* Sets the elements to an expression of the slot. */
Node *fill_held(const HeldRun *run, Node *value);

/* The bytes of each of the accesses that move the run. */
int64_t access_bytes(const HeldRun *run);

/* `element` is a LOAD that moves on by one with the slot, and whose first is aligned for those accesses. */
Node *load_held(const HeldRun *run, Node *element);
Node *store_held(const HeldRun *run, Node *element);

/* Stores an expression of the lane at such an element. */
Node *store_aligned_run(Node *element, Node *value, Node *lane);

#endif
