/* The script printer's outer part: lines, names, and whole files. */
#include "core/script/print.h"

#include "core/ir/make.h"
#include "core/ir/opaque.h"
#include "core/ir/variables.h"
#include "core/ir/walk.h"
#include "core/script/printer/writer.h"
#include "core/support/identifier.h"

#include <string.h>

enum { LINE_LIMIT = 1 << 26 };

/* Python's keywords, and the names that a printed file needs. */
static const char *const RESERVED[] = {
    "False", "None",  "True",   "and",      "as",     "assert",  "async", "await",    "break",  "class", "continue",
    "def",   "del",   "elif",   "else",     "except", "finally", "for",   "from",     "global", "if",    "import",
    "in",    "is",    "lambda", "nonlocal", "not",    "or",      "pass",  "raise",    "return", "try",   "while",
    "with",  "yield", "I",      "R",        "T",      "Module",  "float", "metadata", "range",
};

void new_line(ScriptWriter *writer) {
    Printer *printer = &writer->printer;
    if (printer->out.size > printer->limit)
        CONTEXT_FAIL(writer->context, "an expression here would take more than %d MB to print", LINE_LIMIT >> 20);
    if (printer->out.size)
        PRINT(printer, "\n%*s", 4 * writer->indent, "");
    printer->limit = printer->out.size + LINE_LIMIT;
}

void write_line(ScriptWriter *writer, const char *format, ...) {
    va_list arguments;
    new_line(writer);
    va_start(arguments, format);
    text_print_list(&writer->printer.out, format, arguments);
    va_end(arguments);
}

void write_decorator(ScriptWriter *writer, const char *name, const char *first, const char *second) {
    const char *options[] = {first, second, writer->is_unchecked && !writer->indent ? "check_well_formed=False" : NULL};
    bool is_open = false;
    write_line(writer, "@%s", name);
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        if (options[i])
            PRINT(&writer->printer, "%s%s", is_open ? ", " : "(", options[i]);
        is_open = is_open || options[i];
    }
    text_append(&writer->printer.out, is_open ? ")" : "");
}

static void set_taken(ScriptWriter *writer, const char *name, size_t next_suffix) {
    Arena *arena = writer->context->arena;
    LIST_PUSH(arena, &writer->claims, (Claim){name, map_get_string(&writer->taken, name)});
    map_put_string(&writer->taken, name, arena_copy(arena, &next_suffix, sizeof next_suffix));
}

const char *claim_name(ScriptWriter *writer, const char *hint) {
    Arena *arena = writer->context->arena;
    char *base = identifier_for_python(arena, hint && *hint ? hint : "v"), *name = base;
    const size_t *first = map_get_string(&writer->taken, base);
    if (first) {
        size_t suffix = *first;
        do
            name = text_format(arena, "%s_%zu", base, suffix++);
        while (map_get_string(&writer->taken, name));
        set_taken(writer, base, suffix);
    }
    set_taken(writer, name, 1);
    return name;
}

void release_names(ScriptWriter *writer, size_t mark) {
    while (writer->claims.count > mark) {
        const Claim *claim = &writer->claims.items[--writer->claims.count];
        map_put_string(&writer->taken, claim->name, claim->previous);
    }
}

const char *define_name(ScriptWriter *writer, const Node *node) {
    /* TVM binds no scalar to `_`. */
    bool is_discard = node->name && !strcmp(node->name, "_") && !dtype_is_void(node->dtype);
    const char *name = claim_name(writer, is_discard ? NULL : node->name);
    map_put(&writer->names, node, (void *)name);
    return name;
}

/* Lowered code does not declare its buffers, which are only views of pointers. Each goes by its pointer's name. */
const char *name_of(ScriptWriter *writer, const Node *node) {
    const char *name = map_get(&writer->names, node);
    if (!name && node->kind == NODE_BUFFER && node_is(node->operands[BUFFER_DATA], NODE_VARIABLE))
        return name_of(writer, node->operands[BUFFER_DATA]);
    return name ? name : define_name(writer, node);
}

typedef struct {
    const ScriptWriter *writer;
    const Node *function;
    Map bound;
    NodeList undeclared;
} UndeclaredSearch;

/* Lists the scalar variables that the function uses and that nothing in its text defines. A `T.Let` does not count
 * as a definition. */
static WalkStep find_undeclared(void *state, Node *node) {
    UndeclaredSearch *search = state;
    if (node->kind != NODE_LET)
        node_note_bound(&search->bound, node);
    if (node->kind == NODE_VARIABLE && !dtype_is_void(node->dtype) && !map_get(&search->bound, node) &&
        !map_get(&search->writer->names, node))
        LIST_PUSH(search->bound.arena, &search->undeclared, node);
    bool is_function = node->kind == NODE_PRIM_FUNC || node->kind == NODE_FUNCTION || node->kind == NODE_LOOP;
    bool is_foreign =
        is_function ? node != search->function : node->kind == NODE_FUNCTION_TYPE || node->kind == NODE_APPLY;
    return is_foreign || !node->variables ? WALK_PRUNE : WALK_CONTINUE;
}

NodeList variables_to_declare(ScriptWriter *writer, Node *function) {
    UndeclaredSearch search = {writer, function, .bound.arena = writer->context->arena};
    node_walk(writer->context, function, find_undeclared, &search);
    return search.undeclared;
}

size_t number_of(ScriptWriter *writer, NodeList *list, Node *node) {
    const size_t *number = map_get(&writer->numbers, node);
    if (number)
        return *number;
    map_put(&writer->numbers, node, arena_copy(writer->context->arena, &list->count, sizeof list->count));
    LIST_PUSH(writer->context->arena, list, node);
    return list->count - 1;
}

/* Folds share their arguments, so to print every one within another could take exponential space. */
static void write_fold(Printer *printer, Node *fold) {
    PRINT(printer, "R.fold(");
    print_node(printer, fold->operands[FOLD_FUNCTION]);
    for (size_t i = FOLD_ARGUMENTS; i < fold->count; i++) {
        PRINT(printer, ", ");
        if (i > FOLD_ARGUMENTS && fold->operands[i]->kind == NODE_FOLD)
            PRINT(printer, "...");
        else
            print_node(printer, fold->operands[i]);
    }
    PRINT(printer, ")");
}

static void write_other(Printer *printer, Node *node) {
    ScriptWriter *writer = (ScriptWriter *)printer;
    switch (node->kind) {
    case NODE_VARIABLE:
    case NODE_BUFFER: PRINT(printer, "%s", name_of(writer, node)); break;
    case NODE_GLOBAL: PRINT(printer, "%s%s", writer->in_class ? "Module." : "", node->value.text); break;
    case NODE_CONSTANT: write_constant(writer, node); break;
    case NODE_APPLY: write_call(writer, node); break;
    case NODE_PRIM_FUNC: PRINT(printer, "kernel%zu", number_of(writer, &writer->kernels, node)); break;
    case NODE_FOLD: write_fold(printer, node); break;
    default: PRINT(printer, "<%s>", node_kind_name(node->kind));
    }
}

static ScriptWriter writer_open(Context *context) {
    Map empty = {.arena = context->arena};
    Printer printer = {context, {.arena = context->arena}, LINE_LIMIT, DTYPE_INT(32), NULL, empty, write_other};
    ScriptWriter writer = {printer, context, .names = empty, .taken = empty, .loops = empty, .numbers = empty};
    for (size_t i = 0; i < COUNT_OF(RESERVED); i++)
        set_taken(&writer, RESERVED[i], 1);
    return writer;
}

static void write_definition(ScriptWriter *writer, Node *function, const char *name) {
    size_t mark = writer->claims.count;
    writer->names = (Map){.arena = writer->context->arena};
    writer->context->location = function->location;
    (function->kind == NODE_FUNCTION ? write_function : write_prim_func)(writer, function, name);
    release_names(writer, mark);
}

static void write_blank_line(ScriptWriter *writer) {
    PRINT(&writer->printer, "\n");
}

static void write_module(ScriptWriter *writer, const Node *module) {
    static const char *const CALLS[] = {[MODULE_ATTRIBUTES] = "module_attrs", [MODULE_INFOS] = "module_global_infos"};
    write_decorator(writer, "I.ir_module", NULL, NULL);
    write_line(writer, "class Module:");
    writer->in_class = true;
    writer->indent++;
    size_t start = writer->printer.out.size;
    for (size_t i = MODULE_ATTRIBUTES; i <= MODULE_INFOS; i++) {
        if (!module->operands[i])
            continue;
        write_line(writer, "I.%s", CALLS[i]);
        print_items(&writer->printer, "(", &module->operands[i], 1, ")");
    }
    NODE_FOR_EACH (definition, module->operands[MODULE_DEFINITIONS]) {
        if (writer->printer.out.size > start)
            write_blank_line(writer);
        write_definition(writer, (*definition)->operands[DEFINITION_FUNCTION],
                         (*definition)->operands[DEFINITION_GLOBAL]->value.text);
    }
    if (writer->printer.out.size == start)
        write_line(writer, "pass");
}

/* An intrinsic that TVM does not have is the script's own, and counts only if the file registers it. */
static void declare_intrinsics(Context *context, Node *root, Text *file) {
    NodeList calls = node_collect(context, root, NODE_OPAQUE);
    Map declared = {.arena = context->arena};
    LIST_FOR_EACH (call, &calls) {
        const char *name = (*call)->value.text;
        if (!opaque_find(name) && !map_get(&declared, name))
            text_print(file, "tvm.ir.register_op_attr(\"tirx.%s\", \"TScriptPrinterName\", \"%s\")\n\n", name, name);
        map_put(&declared, name, *call);
    }
}

/* The kernels that INVOKEs and FOLDs referred to follow what was written, and the metadata goes before it. */
static const char *finish_file(ScriptWriter *writer, Node *root) {
    Text file = {.arena = writer->context->arena};
    for (size_t i = 0; i < writer->kernels.count; i++) {
        Node *kernel = writer->kernels.items[i];
        write_blank_line(writer);
        write_line(writer, "# %s", kernel->name ? kernel->name : "unnamed");
        write_definition(writer, kernel, text_format(file.arena, "kernel%zu", i));
    }
    /* TVM's `from_source` refuses imports, so they are comments, as in what TVM prints. */
    text_append(&file, "# import tvm\n# from tvm.script import ir as I\n# from tvm.script import relax as R\n"
                       "# from tvm.script import tirx as T\n\n");
    declare_intrinsics(writer->context, root, &file);
    write_metadata(writer, &file);
    text_put(&file, '\n');
    text_append(&file, text_string(&writer->printer.out));
    text_put(&file, '\n');
    return text_string(&file);
}

static void write_any(ScriptWriter *writer, Node *node) {
    if (node_is(node, NODE_MODULE))
        write_module(writer, node);
    else if (node_is(node, NODE_DEFINITION))
        write_definition(writer, node->operands[DEFINITION_FUNCTION], node->operands[DEFINITION_GLOBAL]->value.text);
    else if (node_is(node, NODE_FUNCTION) || node_is(node, NODE_PRIM_FUNC))
        write_definition(writer, node, claim_name(writer, node->name ? node->name : "main"));
    else if (node_is_in(node, KINDS_STATEMENT))
        write_statement(writer, node);
    else if (node_is(node, NODE_CONDITIONAL) || node_is_in(node, KINDS_RELAX_STATEMENT))
        write_binding(writer, node);
    else
        print_node(&writer->printer, node);
}

static const char *print_whole(Context *context, Node *node, bool is_unchecked) {
    ScriptWriter writer = writer_open(context);
    writer.is_unchecked = is_unchecked;
    write_any(&writer, node);
    bool is_file = node_is_in(node, KINDS_TOP_LEVEL);
    return is_file ? finish_file(&writer, node) : text_string(&writer.printer.out);
}

const char *script_print(Context *context, Node *node) {
    return print_whole(context, node, false);
}

const char *script_print_unchecked(Context *context, Node *node) {
    return print_whole(context, node, true);
}

Strings script_parameter_names(Context *context, const Node *function) {
    ScriptWriter writer = writer_open(context);
    Strings names = {0};
    NODE_FOR_EACH (parameter, function->operands[FUNCTION_PARAMETERS])
        LIST_PUSH(context->arena, &names, define_name(&writer, *parameter));
    return names;
}

const char *script_heading(Context *context, Node *node) {
    ScriptWriter writer = writer_open(context);
    write_any(&writer, node);
    const char *text = text_string(&writer.printer.out);
    size_t size = strcspn(text, "\n");
    if (*text == '@')
        return text_format(context->arena, "%.*s %.*s", (int)size, text, (int)strcspn(text + size + 1, "\n"),
                           text + size + 1);
    return arena_copy(context->arena, text, size);
}
