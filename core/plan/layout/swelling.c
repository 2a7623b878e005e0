/* A library is at most 1.3 times its weights and a megabyte. A weight may be wanted in forms that cannot be shared, as
 * when products take it both plain and transposed. If such forms make the library too large, the weights that swell
 * most are taken for arguments when the module is planned again, and so are stored once, as they came:
 *
 *     x @ packed(w), y @ packed(w.T)   becomes   x @ w, y @ w.T */
#include "core/ir/make.h"
#include "core/ir/stream.h"
#include "core/ir/tensor.h"
#include "core/ir/walk.h"
#include "core/plan/graph.h"

#include <math.h>

/* The code takes the rest of the megabyte. From 4 MiB on, a gap may put the weights on a huge page. */
static const double MOST_GROWTH = 1.3, SPARE_BYTES = 0.7e6, HUGE_PAGE_BYTES = 0x1p21;

/* One form that grows less than the first number has only been padded. Fewer bytes than the second are no cure. */
static const double LEAST_SWELLING = 1.4, LEAST_SAVED_BYTES = 0.1e6;

/* A CONSTANT and those that equal it. */
typedef struct {
    Node *constant;
    WeightUsage *usage;
    double bytes, stored_bytes, largest_form_bytes;
} WeightAccount;

/* A CONSTANT or a FOLD. */
typedef struct {
    Node *key;              /* The same for the same bytes. */
    WeightAccount *account; /* Of the largest CONSTANT that it is made from, or NULL. */
} StoredForm;

typedef struct {
    Graph *graph;
    Map accounts;           /* By WeightUsage. */
    Map forms;              /* By node. */
    Map counted;            /* The keys of those that the library holds. */
    Map functions, streams; /* The first function of each structure: by any of them, and by their stream. */
    LIST(WeightAccount *) listed;
} WeightLedger;

static double count_bytes(Context *context, Node *tensor) {
    const Node *type = type_of(context, tensor);
    return (double)make_product(context, type_shape(type))->value.integer * (double)dtype_bytes(type->dtype);
}

static WeightAccount *account_of(WeightLedger *ledger, Node *constant) {
    Context *context = ledger->graph->context;
    WeightUsage *usage = graph_weight(ledger->graph, constant);
    WeightAccount *account = map_get(&ledger->accounts, usage);
    if (!account) {
        account = ARENA_NEW(context->arena, WeightAccount, 1);
        *account = (WeightAccount){constant, usage, count_bytes(context, constant), 0, 0};
        map_put(&ledger->accounts, usage, account);
        LIST_PUSH(context->arena, &ledger->listed, account);
    }
    return account;
}

/* The first function met that has the same structure. Layers that share a weight each pack it with one of their own,
 * and the library holds the result once. */
static Node *first_alike(WeightLedger *ledger, Node *function) {
    Node *first = map_get(&ledger->functions, function);
    if (first)
        return first;
    Bytes bytes = stream_write(ledger->graph->context, function, STREAM_BARE).bytes;
    first = map_get_bytes(&ledger->streams, bytes.data, bytes.size);
    if (!first)
        map_put_bytes(&ledger->streams, bytes.data, bytes.size, first = function);
    map_put(&ledger->functions, function, first);
    return first;
}

static StoredForm form_of(WeightLedger *ledger, Node *tensor) {
    Context *context = ledger->graph->context;
    if (tensor->kind == NODE_CONSTANT)
        return (StoredForm){account_of(ledger, tensor)->constant, account_of(ledger, tensor)};
    const StoredForm *known = map_get(&ledger->forms, tensor);
    if (known)
        return *known;
    StoredForm form = {0};
    NodeList parts = {0};
    LIST_PUSH(context->arena, &parts, first_alike(ledger, tensor->operands[FOLD_FUNCTION]));
    for (size_t i = FOLD_ARGUMENTS; i < tensor->count; i++) {
        StoredForm part = form_of(ledger, tensor->operands[i]);
        LIST_PUSH(context->arena, &parts, part.key);
        if (!form.account || (part.account && part.account->bytes > form.account->bytes))
            form.account = part.account;
    }
    form.key = make_list(context, LIST_ITEMS(&parts));
    map_put(&ledger->forms, tensor, arena_copy(context->arena, &form, sizeof form));
    return form;
}

static WalkStep charge_form(void *state, Node *node) {
    WeightLedger *ledger = state;
    if (node->kind != NODE_CONSTANT && node->kind != NODE_FOLD)
        return node->kind == NODE_PRIM_FUNC || node->kind == NODE_VARIABLE ? WALK_PRUNE : WALK_CONTINUE;
    StoredForm form = form_of(ledger, node);
    if (form.account && !map_get(&ledger->counted, form.key)) {
        double bytes = count_bytes(ledger->graph->context, node);
        form.account->stored_bytes += bytes;
        form.account->largest_form_bytes = fmax(form.account->largest_form_bytes, bytes);
    }
    map_put(&ledger->counted, form.key, node);
    return WALK_PRUNE;
}

static double swelling_of(const WeightAccount *account) {
    return account->stored_bytes - account->bytes;
}

/* Codes always have further forms, the sums that their zero points need. Winograd's filters have a budget of their own.
 */
static bool is_swollen(const WeightAccount *account) {
    Node *constant = account->constant;
    bool is_real = dtype_is_float(type_of(constant->context, constant)->dtype);
    bool has_further_form = account->stored_bytes - account->largest_form_bytes >= LEAST_SAVED_BYTES;
    bool has_grown = (is_real && has_further_form) || account->stored_bytes > LEAST_SWELLING * account->bytes;
    return has_grown && swelling_of(account) >= LEAST_SAVED_BYTES && constant->value.tensor->name &&
           !account->usage->is_in_panels;
}

static WeightAccount *find_most_swollen(const WeightLedger *ledger) {
    WeightAccount *worst = NULL;
    LIST_FOR_EACH (listed, &ledger->listed) {
        WeightAccount *account = *listed;
        if (is_swollen(account) && !account->usage->is_argument &&
            (!worst || swelling_of(account) > swelling_of(worst)))
            worst = account;
    }
    return worst;
}

bool limit_swelling(Context *context, SharedPlan *shared, Node *planned) {
    Map empty = {.arena = context->arena};
    WeightLedger ledger = {&(Graph){context, .shared = shared}, empty, empty, empty, empty, empty, {0}};
    node_walk(context, planned, charge_form, &ledger);
    double stored = 0, allowed = SPARE_BYTES;
    LIST_FOR_EACH (account, &ledger.listed) {
        stored += (*account)->stored_bytes;
        allowed += MOST_GROWTH * (*account)->bytes;
    }
    double excess = stored + (stored >= 2 * HUGE_PAGE_BYTES ? HUGE_PAGE_BYTES : 0) - allowed;
    bool is_changed = false;
    WeightAccount *worst;
    while (excess > 0 && (worst = find_most_swollen(&ledger))) {
        is_changed = worst->usage->is_argument = true;
        excess -= swelling_of(worst);
    }
    return is_changed;
}
