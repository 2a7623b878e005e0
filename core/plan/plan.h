/* The planner: it folds constants, fuses stages into kernels, and fixes each kernel's algorithm and layouts. */
#ifndef TENON_CORE_PLAN_PLAN_H
#define TENON_CORE_PLAN_PLAN_H

#include "core/ir/node.h"
#include "core/plan/machine.h"
#include "core/plan/product/precision.h"

/* Of a kernel that writes only elements which no earlier statement reads. Work may move across its calls. */
#define ATTRIBUTE_WRITES_UNREAD "tenon.writes_unread"

/* Takes a module in kernel form (docs/architecture.md) and returns one in the same form. Each run of INVOKEs whose
 * functions are only ALLOCATEs and STAGEs gives way to fewer INVOKEs, whose arguments may be FOLDs and VIEWs. */
Node *plan_module(Context *context, Node *module, const Machine *machine, Precisions *precisions);

#endif
