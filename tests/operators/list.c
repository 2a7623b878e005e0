/* Checks or rewrites the ends of docs/operators.md and docs/onnx.md, which list the two operator tables. */
#include "core/ir/print.h"
#include "core/onnx/operator.h"
#include "core/operators/families.h"
#include "core/support/file.h"

#include <stdio.h>
#include <string.h>

static const char MARK[] = "<!-- Below this line, `ninja operator-manual` writes from the operator table. -->\n";

static const struct {
    const Operator *rows;
    const char *heading;
} FAMILIES[] = {
#define X(array, heading) {array, heading},
    OPERATOR_FAMILIES(X)
#undef X
};

typedef struct {
    Context *context;
    const char *folder;
    bool writes;
} Job;

static void write_literal(Context *context, Text *text, Node *value) {
    if (node_is(value, NODE_LIST)) {
        for (size_t i = 0; i < value->count; i++) {
            text_append(text, i ? ", " : "[");
            write_literal(context, text, value->operands[i]);
        }
        text_append(text, "]");
    } else if (node_is(value, NODE_FLOAT)) {
        text_print(text, "%g", value->value.real);
    } else if (node_is(value, NODE_STRING) || node_is(value, NODE_DTYPE)) {
        text_print(text, "\"%s\"", value->kind == NODE_STRING ? value->value.text : dtype_name(value->dtype).text);
    } else if (value && value->dtype.code == TYPE_BOOL) {
        text_append(text, value->value.integer ? "True" : "False");
    } else {
        text_append(text, node_text(context, value));
    }
}

static void write_parameters(Context *context, Text *text, const Operator *row) {
    const Signature *signature = operator_signature(context, row);
    LIST_FOR_EACH (parameter, signature) {
        text_print(text, "%s%s%s%s", parameter == signature->items ? "" : ", ",
                   parameter->kind == PARAMETER_REST ? "*" : "", parameter->name, parameter->optional ? "=" : "");
        if (parameter->follows >= 0)
            text_append(text, signature->items[parameter->follows].name);
        else if (parameter->optional)
            write_literal(context, text, parameter->fallback);
    }
}

/* A line for each signature, with every row that has it. */
static void write_family(Context *context, Text *text, const Operator *rows) {
    Map seen = {.arena = context->arena};
    text_append(text, "| Operators | Parameters |\n|---|---|\n");
    for (const Operator *row = rows; row->name; row++) {
        if (map_get_string(&seen, row->signature))
            continue;
        map_put_string(&seen, row->signature, (void *)row);
        text_append(text, "|");
        for (const Operator *alike = row; alike->name; alike++)
            if (!strcmp(alike->signature, row->signature))
                text_print(text, " `%s`", alike->name);
        text_append(text, " | `(");
        write_parameters(context, text, row);
        text_append(text, ")` |\n");
    }
}

static void write_operators(Context *context, Text *text) {
    for (size_t i = 0; i < COUNT_OF(FAMILIES); i++) {
        text_print(text, "\n### %s\n\n", FAMILIES[i].heading);
        write_family(context, text, FAMILIES[i].rows);
    }
}

static void write_onnx_operators(Context *context, Text *text) {
    static const char DOMAIN[] = "com.microsoft.";
    Map seen = {.arena = context->arena};
    text_append(text, "\n| Kind | Operators |\n|---|---|\n");
    for (const OnnxFamily *family = ONNX_TABLE; family->rows; family++) {
        text_print(text, "| %s |", family->heading);
        for (const OnnxOperator *row = family->rows; row->name; row++) {
            bool is_contributed = text_starts_with(row->name, DOMAIN);
            if (!map_get_string(&seen, row->name))
                text_print(text, " `%s%s`", is_contributed ? "ms." : "",
                           row->name + (is_contributed ? strlen(DOMAIN) : 0));
            map_put_string(&seen, row->name, (void *)row);
        }
        text_append(text, " |\n");
    }
}

static void update_page(const Job *job, const char *page, void (*write_list)(Context *context, Text *text)) {
    Context *context = job->context;
    const char *path = path_join(context->arena, job->folder, page);
    const char *old = file_read(context->diagnostics, path).data, *mark = strstr(old, MARK);
    if (!mark)
        CONTEXT_FAIL(context, "%s lacks the line %s", path, MARK);
    Text text = {.arena = context->arena};
    text_write(&text, old, (size_t)(mark - old) + strlen(MARK));
    write_list(context, &text);
    if (job->writes)
        file_write(context->diagnostics, path, text_bytes(&text));
    else if (strcmp(old, text_string(&text)) != 0)
        CONTEXT_FAIL(context, "%s is out of date; run `ninja operator-manual` in the build folder", path);
}

static void run(void *job) {
    update_page(job, "operators.md", write_operators);
    update_page(job, "onnx.md", write_onnx_operators);
}

int main(int count, char **words) {
    if (count != 3) {
        fputs("usage: operator_list --check|--write DOCS\n", stderr);
        return 2;
    }
    Arena *arena = arena_create();
    Diagnostics *diagnostics = diagnostics_create(arena);
    Job job = {context_create(diagnostics), words[2], !strcmp(words[1], "--write")};
    bool worked = diagnostics_protect(diagnostics, run, &job);
    fputs(text_string(&diagnostics->messages), stderr);
    arena_destroy(arena);
    return !worked;
}
