/* What the files of the ONNX reader share. Rows need only call.h. */
#ifndef TENON_CORE_ONNX_READER_H
#define TENON_CORE_ONNX_READER_H

#include "core/onnx/call.h"
#include "core/onnx/read.h"

enum { NEWEST_OPSET = 29 };

/* A row's signature, parsed. */
typedef struct OnnxSignature {
    Strings inputs, attributes;
    uint64_t optional; /* A bit for each input. */
    bool repeats;
} OnnxSignature;

/* The operators that a model can use. */
typedef struct {
    Arena *arena;
    Map latest_rows; /* By name; each leads to the earlier ones. */
    Map functions;   /* By name and overload. */
} OnnxTable;

/* What a node's operator stands for: a row, a function of the model, or neither. */
typedef struct {
    const OnnxOperator *row;
    const OnnxSignature *signature;
    const OnnxFunction *function;
    int64_t opset; /* 0 if its domain is not imported. */
} OnnxMeaning;

typedef struct {
    size_t steps_left;
    bool is_spent;
    Location place; /* Where it ran out. */
} OnnxBudget;

/* One attempt at translating a model. */
typedef struct {
    Context *context;
    const OnnxRequest *request;
    OnnxTable *table;
    RelaxBuilder *main;
    OnnxWeights weights;
    Map parameters;      /* From an OnnxTensor to the parameter that it has become, and back. */
    Map parameter_names; /* From each name to how many later parameters wanted it too, and got a number. */
    OnnxBudget budget;
    int forks; /* How often the rest of a graph has been tried in both branches of an If. */
    int notes; /* How many of the nodes around an error have added a note to it. */
} OnnxReader;

/* The values of one graph. */
typedef struct OnnxScope {
    OnnxReader *reader;
    const OnnxOpsets *opsets;
    const struct OnnxScope *outer; /* Whose names it sees; NULL for the main graph and for a function's. */
    const OnnxCall *caller;        /* Inside a function: the node that calls it. */
    const OnnxFunction *function;
    Map values;
    int depth;

    const OnnxGraph *graph;
    size_t next_node;
    OnnxCall *host;     /* The node in whose place the graph stands, with no branch or loop around it; or NULL. */
    OnnxValue *results; /* Set once a row has translated the rest of the graph. */
} OnnxScope;

/* table.c */

OnnxTable *onnx_table_create(Arena *arena, const OnnxModel *model);
const char *onnx_operator_name(Arena *arena, const OnnxNode *node); /* With its domain. */
OnnxMeaning onnx_table_find(OnnxTable *table, const OnnxOpsets *opsets, const OnnxNode *node);

/* Reports each operator of the model that has no meaning and no replacement, once, and then stops the work. */
void onnx_require_operators(Context *context, const OnnxRequest *request, OnnxTable *table, const OnnxModel *model);

/* budget.c */

/* The budget of one attempt. It fails if the model is past the limits once its functions are expanded. */
OnnxBudget onnx_budget(Context *context, OnnxTable *table, const OnnxModel *model);

/* Both fail once the budget is spent, and from then on, since a branch that is only tried may swallow the error. */
void onnx_spend(OnnxReader *reader, size_t steps);
void onnx_require_budget(const OnnxReader *reader);

/* graph.c */

/* Translates a graph's nodes in a scope that is empty so far, and gives a value for each of its outputs. */
OnnxValue *onnx_translate_graph(OnnxScope *scope, RelaxBuilder *builder, const OnnxGraph *graph,
                                const OnnxValue *inputs);

/* Translates a graph without inputs in the place of a call, and sets the call's outputs. */
void onnx_inline(OnnxCall *call, const OnnxGraph *graph);

/* The rest of a graph is the nodes after a call whose outputs are set, and those after its scope's host, and so on. It
 * ends with the outputs of the outermost of those graphs. The scopes stay as they are, so that it can be translated
 * once in each branch; `onnx_skip_rest` then ends them all with those outputs. */
const OnnxGraph *onnx_outermost_graph(const OnnxCall *call);
OnnxValue *onnx_translate_rest(const OnnxCall *call);
void onnx_skip_rest(OnnxCall *call, OnnxValue *results);

/* Runs the row or expands the function that the node of an OnnxCall means. */
void onnx_translate_call(void *state);

/* uses.c: false only if no matrix product, convolution or the like depends on the call's outputs. */
bool onnx_may_feed_product(const OnnxCall *call);

/* replaced.c */

/* What --replace puts in a node's place, or NULL; and the translation of a node that has one. */
const Replacement *onnx_replacement(Context *context, const OnnxRequest *request, const OnnxNode *node);
void onnx_replace(OnnxCall *call, const Replacement *replacement);

/* apply.c */

/* Gives each unknown size of a tensor a variable, so that rows always see whole shapes. A tuple's fields are bound and
 * treated so, and come as a TUPLE. */
Node *onnx_settle(OnnxCall *call, Node *value);

/* arguments.c */

const OnnxAttribute *onnx_find_attribute(const OnnxCall *call, const char *name); /* Of any type; or NULL. */
Node *onnx_attribute_numbers(OnnxCall *call, const OnnxAttribute *attribute);     /* A LIST. */

/* Fails unless the node's inputs and attributes are those of its row. */
void onnx_check_arguments(OnnxCall *call);

/* stored.c */

/* A name for a parameter of the main function that no other has. */
const char *onnx_claim_name(OnnxReader *reader, const char *wanted);

/* A stored tensor as a value of the function: a weight, or a literal if it is small and `may_be_literal`. */
Node *onnx_stored_tensor(OnnxCall *call, const OnnxTensor *tensor, bool may_be_literal);

#endif
