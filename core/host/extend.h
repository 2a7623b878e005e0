/* Results that extend an argument, as a language model's cache does. */
#ifndef TENON_CORE_HOST_EXTEND_H
#define TENON_CORE_HOST_EXTEND_H

#include "core/ir/node.h"

/* Packed calls that host code carries out. The *room* is the result's memory, seen as a compact tensor whose size
 * along the axis is whatever the strides of the caller's result allow. */
#define EXTEND_START "tenon.extend"  /* (argument, axis, length): the room, with the argument's rows in it */
#define EXTEND_APPEND "tenon.append" /* (room, rows, layer, start): it, with rows at `start` in that layer */
#define EXTEND_FINISH "tenon.trim"   /* (room): the result */

/* Takes a module in script form. Where a public function returns a parameter concatenated with new rows, or a stack of
 * its layers so extended, only those rows are written, and whatever reads the longer tensor reads the room. So if the
 * caller supplies the result in the argument's own memory, nothing is copied. */
Node *extend_results(Context *context, Node *module);

#endif
