/* A library's manifest. Each function writes a struct of targets/runtime/manifest.h, field by field in its order. */
#include "core/support/file.h"
#include "targets/library/tables.h"

#include <string.h>

typedef struct {
    Context *context;
    Tables *tables;
    const LibraryVariant *variant;
} ManifestWriter;

/* The tables that a TenonFunction points to. */
typedef struct {
    Table specs, steps, notes, operands, runs, symbol_locals;
} FunctionTables;

/* Only the base name, so that a library is the same in whichever folder it is built. A place in an ONNX file
 * has no line, and its node follows the name. */
static const char *file_of(const ManifestWriter *writer, Location location, uint32_t *line) {
    Position position = diagnostics_position(writer->context->diagnostics, location);
    *line = position.path && !position.is_listed ? position.line : 0;
    if (position.is_listed)
        return position_text(writer->context->arena, position);
    return position.path ? path_name(position.path) : NULL;
}

/* A name that the library or `tenon bench` prints; or NULL. */
static void field_shown(Tables *tables, const char *text) {
    field_string(tables, text ? text_printable(tables->arena, text) : NULL);
}

static Table write_indices(Tables *tables, const char *role, const size_t *items, size_t count) {
    table_begin(tables, "const int32_t", role);
    for (size_t i = 0; i < count; i++)
        field_int32(tables, (int64_t)items[i]);
    return table_end(tables);
}

static Table write_sites(const ManifestWriter *writer, const ProgramKernel *kernel) {
    Tables *tables = writer->tables;
    table_begin(tables, "const TenonSite", "sites");
    LIST_FOR_EACH (site, &kernel->sites) {
        uint32_t line;
        record_begin(tables);
        field_string(tables, file_of(writer, site->location, &line));
        field_int32(tables, site->site);
        field_int32(tables, line);
        record_end(tables);
    }
    return table_end(tables);
}

static Table write_kernels(const ManifestWriter *writer) {
    Tables *tables = writer->tables;
    const Program *program = writer->variant->program;
    Table *parts = ARENA_NEW(tables->arena, Table, 2 * program->kernels.count), *part = parts;
    LIST_FOR_EACH (kernel, &program->kernels) {
        *part++ = write_indices(tables, "slots", LIST_ITEMS(&kernel->slots));
        *part++ = write_sites(writer, kernel);
    }
    table_begin(tables, "const TenonKernelEntry", "kernels");
    LIST_FOR_EACH (kernel, &program->kernels) {
        record_begin(tables);
        field_kernel(tables, writer->variant->unit_symbols[kernel->unit]);
        field_shown(tables, kernel->name);
        field_string(tables, writer->variant->unit_symbols[kernel->unit]);
        field_table(tables, *parts++);
        field_table(tables, *parts++);
        field_int32(tables, (int64_t)kernel->sites.count);
        record_end(tables);
    }
    return table_end(tables);
}

static Table write_sizes(Tables *tables, const ProgramSpec *spec) {
    table_begin(tables, "const int64_t", "sizes");
    for (int i = 0; i < spec->rank; i++)
        field_int64(tables, node_is(spec->sizes[i], NODE_INTEGER) ? spec->sizes[i]->value.integer : TENON_ANY);
    return table_end(tables);
}

static Table write_size_locals(Tables *tables, const ProgramFunction *function, const ProgramSpec *spec) {
    table_begin(tables, "const int32_t", "size_locals");
    for (int i = 0; function->symbols.count && spec->size_locals && i < spec->rank; i++)
        field_int32(tables, spec->size_locals[i]);
    return table_end(tables);
}

static Table write_specs(Tables *tables, const ProgramFunction *function) {
    size_t count = function->specs.count + function->results.count;
    Table *parts = ARENA_NEW(tables->arena, Table, 2 * count);
    for (size_t i = 0; i < count; i++) {
        parts[2 * i] = write_sizes(tables, library_spec(function, i));
        parts[2 * i + 1] = write_size_locals(tables, function, library_spec(function, i));
    }
    table_begin(tables, "const TenonSpec", "specs");
    for (size_t i = 0; i < count; i++) {
        const ProgramSpec *spec = library_spec(function, i);
        record_begin(tables);
        field_shown(tables, spec->name);
        field_table(tables, *parts++);
        field_table(tables, *parts++);
        field_int32(tables, spec->kind);
        field_int32(tables, dtype_packed(spec->dtype));
        field_int32(tables, spec->rank);
        field_int32(tables, spec->local);
        field_int32(tables, spec->flags);
        field_int32(tables, (int64_t)spec->argument);
        record_end(tables);
    }
    return table_end(tables);
}

static Table write_steps(Tables *tables, const ProgramFunction *function) {
    table_begin(tables, "const TenonStep", "steps");
    LIST_FOR_EACH (step, &function->steps) {
        record_begin(tables);
        field_int32(tables, step->action);
        field_int32(tables, (int64_t)step->target);
        field_int32(tables, (int64_t)step->first_operand);
        field_int32(tables, (int64_t)step->operand_count);
        record_end(tables);
    }
    return table_end(tables);
}

static void write_cost(Tables *tables, ProgramCost cost) {
    record_begin(tables);
    field_double(tables, cost.factor);
    field_int32(tables, cost.local);
    record_end(tables);
}

static Table write_notes(const ManifestWriter *writer, const ProgramFunction *function) {
    Tables *tables = writer->tables;
    table_begin(tables, "const TenonStepNote", "notes");
    LIST_FOR_EACH (step, &function->steps) {
        uint32_t line;
        record_begin(tables);
        field_string(tables, step->text);
        field_string(tables, step->function);
        field_string(tables, file_of(writer, step->location, &line));
        field_int32(tables, line);
        write_cost(tables, step->operations);
        write_cost(tables, step->bytes);
        record_end(tables);
    }
    return table_end(tables);
}

static void write_operand(Tables *tables, TenonOperand operand) {
    record_begin(tables);
    field_int32(tables, operand.base);
    field_int32(tables, operand.offset);
    field_int64(tables, operand.constant);
    record_end(tables);
}

static Table write_operands(const ManifestWriter *writer, const ProgramFunction *function) {
    table_begin(writer->tables, "const TenonOperand", "operands");
    LIST_FOR_EACH (item, &function->operands) {
        TenonOperand operand = item->operand;
        operand.constant += item->constant >= 0 ? writer->variant->constant_offsets[item->constant] : 0;
        write_operand(writer->tables, operand);
    }
    return table_end(writer->tables);
}

static FunctionTables write_function_tables(const ManifestWriter *writer, const ProgramFunction *function) {
    Tables *tables = writer->tables;
    FunctionTables parts = {.specs = write_specs(tables, function)};
    parts.steps = write_steps(tables, function);
    parts.notes = write_notes(writer, function);
    parts.operands = write_operands(writer, function);
    parts.runs = write_indices(tables, "runs", LIST_ITEMS(&function->runs));
    table_begin(tables, "const int32_t", "symbol_locals");
    LIST_FOR_EACH (symbol, &function->symbols)
        field_int32(tables, symbol->local);
    parts.symbol_locals = table_end(tables);
    return parts;
}

static void write_function(const ManifestWriter *writer, const ProgramFunction *function, const FunctionTables *parts) {
    Tables *tables = writer->tables;
    record_begin(tables);
    field_string(tables, function->name);
    field_kernel(tables, writer->variant->unit_symbols[function->unit]);
    field_table(tables, parts->specs);
    field_string(tables, function->parameter_layout);
    field_string(tables, function->result_layout);
    field_table(tables, parts->steps);
    field_table(tables, parts->notes);
    field_table(tables, parts->operands);
    field_table(tables, parts->runs);
    field_table(tables, parts->symbol_locals);
    write_operand(tables, function->workspace);
    size_t counts[] = {function->is_public,     function->is_kernel,    function->parameter_count,
                       function->results.count, function->steps.count,  function->symbols.count,
                       function->local_count,   function->most_operands};
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        field_int32(tables, (int64_t)counts[i]);
    record_end(tables);
}

static Table write_functions(const ManifestWriter *writer) {
    const Program *program = writer->variant->program;
    FunctionTables *parts = ARENA_NEW(writer->tables->arena, FunctionTables, program->functions.count);
    for (size_t i = 0; i < program->functions.count; i++)
        parts[i] = write_function_tables(writer, program->functions.items[i]);
    table_begin(writer->tables, "const TenonFunction", "functions");
    for (size_t i = 0; i < program->functions.count; i++)
        write_function(writer, program->functions.items[i], &parts[i]);
    return table_end(writer->tables);
}

static int demands_of(const LibraryVariant *variant) {
    const CpuNeeds *needs = &variant->target->needs;
    int count = 0;
    for (size_t i = 0; i < COUNT_OF(needs->words); i++)
        count += __builtin_popcount(needs->words[i]);
    return count;
}

/* The most demanding first, and otherwise as they were given. */
static const LibraryVariant **sorted_variants(Arena *arena, const Library *library) {
    const LibraryVariant **sorted = ARENA_NEW(arena, const LibraryVariant *, library->variant_count);
    for (size_t i = 0, at; i < library->variant_count; i++) {
        for (at = i; at && demands_of(sorted[at - 1]) < demands_of(&library->variants[i]); at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = &library->variants[i];
    }
    return sorted;
}

static Table write_variants(Context *context, Tables *tables, const Library *library) {
    const LibraryVariant **variants = sorted_variants(tables->arena, library);
    Table *parts = ARENA_NEW(tables->arena, Table, 2 * library->variant_count);
    for (size_t i = 0; i < library->variant_count; i++) {
        ManifestWriter writer = {context, tables, variants[i]};
        parts[2 * i] = write_kernels(&writer);
        parts[2 * i + 1] = write_functions(&writer);
    }
    table_begin(tables, "const TenonVariant", "variants");
    for (size_t i = 0; i < library->variant_count; i++) {
        /* Emitted C is compiled for whatever CPU its user chooses. */
        CpuNeeds needs = tables->pointer_bytes ? variants[i]->target->needs : (CpuNeeds){0};
        uint64_t bits[COUNT_OF(needs.words)];
        for (size_t word = 0; word < COUNT_OF(bits); word++)
            bits[word] = needs.words[word];
        record_begin(tables);
        field_string(tables, tables->pointer_bytes ? variants[i]->target->cpu : "");
        field_table(tables, *parts++);
        field_table(tables, *parts++);
        field_int32(tables, (int64_t)variants[i]->program->functions.count);
        field_array(tables, bits, COUNT_OF(bits), sizeof(uint32_t));
        record_end(tables);
    }
    return table_end(tables);
}

static size_t most_steps(const Library *library) {
    size_t most = 0;
    for (size_t i = 0; i < library->variant_count; i++)
        LIST_FOR_EACH (function, &library->variants[i].program->functions)
            most = (*function)->steps.count > most ? (*function)->steps.count : most;
    return most;
}

static Table write_state(Tables *tables) {
    table_begin(tables, "TenonLibraryState", "state");
    record_begin(tables);
    field_table(tables, (Table){0});
    field_int32(tables, 0);
    field_int32(tables, 0);
    field_int64(tables, 0);
    record_end(tables);
    return table_end(tables);
}

static Table write_library(Context *context, Tables *tables, const Library *library, const char *runtime) {
    Table variants = write_variants(context, tables, library), state = write_state(tables);
    uint64_t hash[2];
    memcpy(hash, &library->weights_hash, sizeof hash);
    table_begin(tables, "const TenonLibrary", "library");
    record_begin(tables);
    field_int32(tables, TENON_MANIFEST_VERSION);
    field_int32(tables, (int64_t)library->variant_count);
    field_int32(tables, (int64_t)most_steps(library));
    field_symbol(tables, "&", runtime);
    field_symbol(tables, "&", library->accelerator_symbol);
    field_table(tables, variants);
    field_symbol(tables, "(const char *)", library->weights_symbol);
    field_string(tables, library->weights_file);
    field_int64(tables, library->weights_bytes);
    field_array(tables, hash, COUNT_OF(hash), sizeof *hash);
    field_table(tables, state);
    field_int64(tables, library->table_offset);
    field_int64(tables, library->table_bytes);
    record_end(tables);
    return table_end(tables);
}

Manifest manifest_write(Context *context, Tables *tables, const Exports *exports, const char *runtime) {
    Manifest manifest = {.library = write_library(context, tables, exports->library, runtime)};
    table_begin(tables, "const TenonExport", "exports");
    LIST_FOR_EACH (export, &exports->items) {
        record_begin(tables);
        field_table(tables, manifest.library);
        field_string(tables, export_signature(tables->arena, export));
        field_int32(tables, export->kind);
        field_int32(tables, (int64_t)export->function);
        field_int32(tables, (int64_t)export->result);
        record_end(tables);
    }
    manifest.exports = table_end(tables);
    return manifest;
}
