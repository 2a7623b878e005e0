/* The parts of buffers that a block touches. */
#ifndef TENON_CORE_ARITHMETIC_REGIONS_H
#define TENON_CORE_ARITHMETIC_REGIONS_H

#include "core/ir/node.h"

/* The BLOCK with its BLOCK_READS and BLOCK_WRITES filled in where they are NULL: one REGION for each buffer from
 * outside it, in the order of first use. A block with an init does not read what it writes. Blocks inside it must
 * have their regions already. */
Node *infer_block_regions(Context *context, Node *block);

#endif
