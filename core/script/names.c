/* Dotted names. Each is respelled through one table into today's, and then found among the builtins. */
#include "core/ir/opaque.h"
#include "core/operators/operator.h"
#include "core/script/relax/relax.h"
#include "core/script/tir/tir.h"

#include <string.h>

typedef struct {
    const char *other, *current;
} Alias;

/* Other spellings, from every release. A dotted name is respelled at each dot. */
static const Alias PATH_ALIASES[] = {
    /* Modules */
    {"tvm.script.parser", "tvm.script"},
    {"tvm.script.ir_builder", "tvm.script"},
    {"tvm.script.ir", "I"},
    {"tvm.script.tir", "T"},
    {"tvm.script.tirx", "T"},
    {"tvm.script.s_tir", "T"},
    {"tvm.script.relax", "R"},
    {"tvm.script.ir_module", "I.ir_module"},
    {"tvm.ir", "I"},
    {"tvm.tir", "T"},
    {"tvm.tirx", "T"},
    {"tvm.relax", "R"},
    {"tvm.te", "te"},
    {"tvm.topi", "topi"},
    {"T.script", "T"},
    {"T.op", "T"},
    {"T.expr", "T"},
    {"R.script", "R"},
    {"R.op", "R"},
    {"numpy", "np"},
    /* Python */
    {"typing.TypeVar", "TypeVar"},
    {"np.bool_", "np.bool"},
    {"tvm.nd.array", "tvm.runtime.tensor"},
    {"tvm.DataType", "np.dtype"},
    {"tvm.runtime.DataType", "np.dtype"},
    {"tvm.runtime.const", "T.const"},
    {"tvm.target.Target", "T.target"},
    {"I.VDevice", "I.vdevice"},
    {"R.VDevice", "I.vdevice"},
    {"I.Range", "T.Range"},
    {"I.Var", "T.Var"},
    {"I.StringImm", "R.str"},
    {"te.var", "T.Var"},
    {"te.size_var", "T.Var"},
    {"topi.transpose", "R.permute_dims"},
    {"topi.concatenate", "R.concat"},
    {"topi.cast", "R.astype"},
    {"topi.nn.relu", "R.nn.relu"},
    {"topi.nn.softmax", "R.nn.softmax"},
    /* TIR */
    {"T.block", "T.sblock"},
    {"T.block_attr", "T.sblock_attr"},
    {"T.axis.S", "T.axis.spatial"},
    {"T.axis.R", "T.axis.reduce"},
    {"T.macro", "T.inline"},
    {"T.meta_var", "I.meta_var"},
    {"T.buffer", "T.Buffer"},
    {"T.buffer_decl", "T.Buffer"},
    {"T.buffer_var", "T.handle"},
    {"T.ptr", "T.handle"},
    {"T.Ptr", "T.handle"},
    {"T.SizeVar", "T.Var"},
    {"T.StringImm", "R.str"},
    {"T.FloatImm", "T.IntImm"},
    {"T.LetStmt", "T.bind"},
    {"T.Bind", "T.bind"},
    {"T.Return", "T.ret"},
    {"T.Break", "T.break_loop"},
    {"T.Continue", "T.continue_loop"},
    {"T.smem", "T.alloc_shared"},
    {"T.boolean", "T.bool"},
    {"T.f16", "T.float16"},
    {"T.f32", "T.float32"},
    {"T.f64", "T.float64"},
    {"T.bf16", "T.bfloat16"},
    {"T.i8", "T.int8"},
    {"T.i16", "T.int16"},
    {"T.i32", "T.int32"},
    {"T.i64", "T.int64"},
    {"T.u8", "T.uint8"},
    {"T.u16", "T.uint16"},
    {"T.u32", "T.uint32"},
    {"T.u64", "T.uint64"},
    {"T.abs", "T.fabs"},
    {"T.power", "T.pow"},
    {"T.ramp", "T.Ramp"},
    {"T.broadcast", "T.Broadcast"},
    {"T.Min", "T.min"},
    {"T.Max", "T.max"},
    {"T.Div", "T.truncdiv"},
    {"T.div", "T.truncdiv"},
    {"T.Mod", "T.truncmod"},
    {"T.FloorDiv", "T.floordiv"},
    {"T.indexdiv", "T.floordiv"},
    {"T.FloorMod", "T.floormod"},
    {"T.indexmod", "T.floormod"},
    {"T.LShift", "T.shift_left"},
    {"T.RShift", "T.shift_right"},
    {"T.BitwiseAnd", "T.bitwise_and"},
    {"T.BitwiseOr", "T.bitwise_or"},
    {"T.BitwiseXor", "T.bitwise_xor"},
    {"T.BitwiseNot", "T.bitwise_not"},
    {"T.call_pure_extern", "T.call_extern"},
    {"T.tvm_call_packed", "T.call_packed"},
    {"T.tvm_call_cpacked", "T.call_cpacked"},
    {"T.tvm_call_packed_lowered", "T.call_packed_lowered"},
    {"T.tvm_call_cpacked_lowered", "T.call_cpacked_lowered"},
    /* Relax */
    {"R.Object", "R.Any"},
    {"R.ObjectStructInfo", "R.Any"},
    {"R.TensorStructInfo", "R.Tensor"},
    {"R.TensorType", "R.Tensor"},
    {"R.ShapeStructInfo", "R.Shape"},
    {"R.ShapeType", "R.Shape"},
    {"R.TupleStructInfo", "R.Tuple"},
    {"R.TupleType", "R.Tuple"},
    {"R.PrimStructInfo", "R.Prim"},
    {"I.PrimType", "R.Prim"},
    {"R.ShapeExpr", "R.shape"},
    {"R.PrimValue", "R.prim_value"},
    {"R.StringImm", "R.str"},
    {"R.DataTypeImm", "R.dtype"},
    {"R.extern", "R.ExternFunc"},
    {"R.emit_with_sinfo", "R.Call"},
    {"R.emit_with_ty", "R.Call"},
    {"R.emit_with_type", "R.Call"},
    {"tvm.cpu", "R.cpu"},
    {"tvm.cuda", "R.cuda"},
    {"tvm.device", "R.device"},
    {"R.stop_lift_params", "R.builtin.stop_lift_params"},
    {"R.rewriter", "I.ir_module"},
};

/* These cover the names that mean nothing as they stand, and attributes' keys. */
static const Alias PREFIX_ALIASES[] = {{"np.", "math."}, {"te.", "T."}, {"tir.", "tirx."}};

static const Alias KEYWORD_ALIASES[] = {{"out_sinfo", "out_ty"}, {"sinfo_args", "ty_args"}, {"type_args", "ty_args"}};

static const Alias DTYPE_ALIASES[] = {
    {"e4m3_float8", "float8_e4m3fn"},
    {"e5m2_float8", "float8_e5m2"},
    {"int", "int32"},
    {"uint", "uint32"},
    {"float", "float32"},
};

/* What names mean in a script that has no imports, as TVM prints them. Python's builtins are themselves. */
static const struct {
    const char *name, *path;
} DEFAULTS[] = {
    {"I", "I"},       {"T", "T"},           {"R", "R"},       {"tvm", "tvm"}, {"relax", "R"},
    {"tir", "T"},     {"tirx", "T"},        {"te", "te"},     {"np", "np"},   {"topi", "topi"},
    {"math", "math"}, {"pytest", "pytest"}, {"Tx", "T.tile"},
};

/* Prefixes of the names in TVM that Tenon does not read. */
static const struct {
    const char *prefixes, *what;
} UNSUPPORTED[] = {
    {"T.tile T.jit T.device_entry T.cta_id T.thread_id T.warp_id T.warpgroup_id T.lane_id T.cluster_id "
     "T.scope_id T.cuda. T.nki. T.wg_reg_tile T.meta_class T.constexpr T.TileLayout T.layout. T.tmem T.TensorMap",
     "the tile-level dialect is"},
    {"T.tvm_load_matrix_sync T.tvm_store_matrix_sync T.tvm_mma_sync T.tvm_bmma_sync T.tvm_fill_fragment T.ptx T.mma_ "
     "T.simdgroup_ T.make_filled_simdgroup T.metal. T.cooperative_tensor_ T.create_barriers T.s_tir.",
     "tensor-core intrinsics are"},
    {"R.DTensor R.device_mesh R.dist.device_mesh R.distributed", "distributed types are"},
    {"np.random", "random constants, which would differ from build to build, are"},
};

static const Builtin *const TABLES[] = {
    TYPE_BUILTINS,     RELAX_BUILTINS,  BINDING_BUILTINS, COMPUTE_BUILTINS,  MODULE_BUILTINS,
    SCALAR_BUILTINS,   BUFFER_BUILTINS, ACCESS_BUILTINS,  BLOCK_BUILTINS,    STATEMENT_BUILTINS,
    TIR_CALL_BUILTINS, PYTHON_BUILTINS, ARRAY_BUILTINS,   METADATA_BUILTINS, DEVICE_BUILTINS,
};

static const char *respell(const char *word, const Alias *aliases, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (aliases[i].other[0] == word[0] && !strcmp(aliases[i].other, word))
            return aliases[i].current;
    return word;
}

static const char *respell_path(const char *name) {
    return respell(name, PATH_ALIASES, COUNT_OF(PATH_ALIASES));
}

const char *respell_keyword(const char *keyword) {
    return respell(keyword, KEYWORD_ALIASES, COUNT_OF(KEYWORD_ALIASES));
}

const char *respell_dtype(const char *name) {
    return respell(name, DTYPE_ALIASES, COUNT_OF(DTYPE_ALIASES));
}

const char *respell_prefix(Arena *arena, const char *name) {
    for (const Alias *alias = PREFIX_ALIASES; alias < PREFIX_ALIASES + COUNT_OF(PREFIX_ALIASES); alias++)
        if (text_starts_with(name, alias->other))
            return text_format(arena, "%s%s", alias->current, name + strlen(alias->other));
    return name;
}

void path_define(Reader *reader, Path *path, Builtin builtin) {
    path->builtin = builtin;
    bool optional = false;
    for (const char *at = builtin.parameters; at && *at; at += strspn(at, " ")) {
        size_t size = strcspn(at, " ");
        if (*at == '*' && size == 1)
            path->takes_rest = true;
        else if (*at == '*')
            path->takes_keywords = true;
        else if (*at == '|')
            optional = true;
        else
            LIST_PUSH(reader->context->arena, &path->parameters, context_intern(reader->context, at, size));
        path->required = optional ? path->required : path->parameters.count;
        at += size;
    }
}

/* The functions of TOPI that take the arguments, and have the meaning, of the Relax operator of their name. */
static bool is_topi_operator(const char *name) {
    static const char *const NAMES[] = {"add",      "subtract",     "multiply", "divide", "power", "maximum", "minimum",
                                        "negative", "abs",          "exp",      "log",    "sqrt",  "rsqrt",   "tanh",
                                        "sigmoid",  "erf",          "sum",      "max",    "min",   "prod",    "reshape",
                                        "squeeze",  "broadcast_to", "matmul",   "where"};
    return text_starts_with(name, "topi.") && text_is_among(name + strlen("topi."), NAMES, COUNT_OF(NAMES));
}

static Builtin find_builtin(Reader *reader, Path *path) {
    const char *name = path->name;
    for (size_t i = 0; i < COUNT_OF(TABLES); i++)
        for (const Builtin *row = TABLES[i]; row->name; row++)
            if (row->name[0] == name[0] && !strcmp(row->name, name))
                return *row;
    if (path->is_dtype)
        return name[0] == 'T' ? (Builtin){name, "| expr is_size_var", scalar_construct, 0}
                              : (Builtin){name, "value", array_scalar, 0};
    if ((text_starts_with(name, "R.") || is_topi_operator(name)) &&
        (path->row = operator_find(reader->context, strchr(name, '.') + 1)))
        return (Builtin){name, "* **", relax_call_operator, 0};
    return text_starts_with(name, "T.") ? tir_find_call(path) : (Builtin){0};
}

static Path *path_named(Reader *reader, const char *name) {
    Path *path = map_get_string(&reader->paths, name);
    if (path)
        return path;
    reader_spend(reader, 4 + strlen(name) / 16);
    path = ARENA_NEW(reader->context->arena, Path, 1);
    path->name = name;
    path->members.arena = reader->context->arena;
    if (text_starts_with(name, "T.") || text_starts_with(name, "np."))
        path->is_dtype = dtype_parse(strchr(name, '.') + 1, &path->dtype);
    path_define(reader, path, find_builtin(reader, path));
    map_put_string(&reader->paths, name, path);
    return path;
}

static Path *respelled_path(Reader *reader, const char *name) {
    Path *path = path_named(reader, respell_path(name));
    Path *other = path->builtin.call
                      ? path
                      : path_named(reader, respell_path(respell_prefix(reader->context->arena, path->name)));
    return other->builtin.call ? other : path;
}

Object path_member(Reader *reader, Path *path, const char *name) {
    Path *member = map_get(&path->members, name);
    if (!member) {
        member = respelled_path(reader, text_format(reader->context->arena, "%s.%s", path->name, name));
        map_put(&path->members, name, member);
    }
    if (member->builtin.call && !member->builtin.parameters)
        return member->builtin.call(&(ScriptCall){
            .reader = reader, .context = reader->context, .path = member, .variant = member->builtin.variant});
    return (Object){.kind = OBJECT_PATH, .location = reader->context->location, .path = member};
}

Object path_object(Reader *reader, const char *dotted) {
    Object object = {
        .kind = OBJECT_PATH, .location = reader->context->location, .path = map_get_string(&reader->paths, dotted)};
    if (object.path && object.path->builtin.parameters)
        return object;
    Strings parts = text_split(reader->context->arena, dotted, '.');
    object.path = respelled_path(reader, parts.items[0]);
    for (size_t i = 1; i < parts.count && object.kind == OBJECT_PATH; i++)
        object = path_member(reader, object.path, context_intern_string(reader->context, parts.items[i]));
    return object;
}

Object path_default(Reader *reader, const char *name) {
    for (size_t i = 0; i < COUNT_OF(DEFAULTS); i++)
        if (DEFAULTS[i].name[0] == name[0] && !strcmp(DEFAULTS[i].name, name))
            return (Object){.kind = OBJECT_PATH, .path = path_named(reader, DEFAULTS[i].path)};
    Path *builtin = path_named(reader, name);
    return builtin->builtin.call ? (Object){.kind = OBJECT_PATH, .path = builtin} : (Object){0};
}

bool path_is(Object object, const char *name) {
    return object.kind == OBJECT_PATH && !strcmp(object.path->name, name);
}

bool path_is_in_dialect(const Path *path) {
    return path->name[0] && strchr("ITR", path->name[0]) && path->name[1] == '.';
}

/* Suggestions */

void path_consider_members(Suggestion *suggestion, const char *prefix) {
    for (size_t i = 0; i < COUNT_OF(TABLES); i++)
        for (const Builtin *row = TABLES[i]; row->name; row++)
            if (text_starts_with(row->name, prefix) && !strchr(row->name + strlen(prefix), '.'))
                suggestion_consider(suggestion, row->name + strlen(prefix));
}

void path_consider_defaults(Suggestion *suggestion) {
    static const char *const CONSTANTS[] = {"True", "False", "None"};
    suggestion_consider_all(suggestion, CONSTANTS, COUNT_OF(CONSTANTS));
    path_consider_members(suggestion, "");
    for (size_t i = 0; i < COUNT_OF(DEFAULTS); i++)
        suggestion_consider(suggestion, DEFAULTS[i].name);
}

/* What NumPy or PyTorch calls an operator, where Relax's name is not near it. */
static const char *relax_name_for(const char *name) {
    static const char *const NAMES[][2] = {
        {"R.transpose", "R.permute_dims"},
        {"R.permute", "R.permute_dims"},
        {"R.cat", "R.concat"},
        {"R.concatenate", "R.concat"},
        {"R.unsqueeze", "R.expand_dims"},
        {"R.cast", "R.astype"},
        {"R.dot", "R.matmul"},
        {"R.mul", "R.multiply"},
        {"R.sub", "R.subtract"},
        {"R.div", "R.divide"},
        {"R.pow", "R.power"},
        {"R.clamp", "R.clip"},
    };
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        if (!strcmp(NAMES[i][0], name))
            return NAMES[i][1];
    return NULL;
}

/* Considers the names that stand beside `name` under the same first word. */
static const char *suggest_path(Reader *reader, const char *name) {
    Arena *arena = reader->context->arena;
    if (relax_name_for(name))
        return suggestion_text(arena, &(Suggestion){.best = relax_name_for(name)});
    Suggestion suggestion = {.wanted = name};
    for (size_t i = 0; i < COUNT_OF(TABLES); i++)
        for (const Builtin *row = TABLES[i]; row->name; row++)
            if (row->name[0] == name[0])
                suggestion_consider(&suggestion, row->name);
    for (size_t i = 0; name[0] == 'R' && operator_at(i); i++) {
        const char *candidate = text_format(arena, "R.%s", operator_at(i)->name);
        if (!strcmp(strrchr(candidate, '.'), strrchr(name, '.')))
            return suggestion_text(arena, &(Suggestion){.best = candidate});
        suggestion_consider(&suggestion, candidate);
    }
    for (size_t i = 0; name[0] == 'T' && opaque_row(i); i++)
        suggestion_consider(&suggestion, text_format(arena, "T.%s", opaque_row(i)->name));
    for (Intrinsic i = 0; name[0] == 'T' && i < INTRINSIC_COUNT; i++)
        suggestion_consider(&suggestion, text_format(arena, "T.%s", intrinsic_name(i)));
    for (size_t i = 0; name[0] == 'T' && dtype_element_name(i); i++)
        suggestion_consider(&suggestion, text_format(arena, "T.%s", dtype_element_name(i)));
    return suggestion_text(arena, &suggestion);
}

void path_fail(Reader *reader, Object path) {
    const char *name = path.path->name;
    Location location = path.location ? path.location : reader->context->location;
    for (size_t i = 0; i < COUNT_OF(UNSUPPORTED); i++) {
        Strings prefixes = text_split(reader->context->arena, UNSUPPORTED[i].prefixes, ' ');
        LIST_FOR_EACH (prefix, &prefixes)
            if (text_starts_with(name, *prefix))
                FAIL(reader, location, "%s: %s not supported", name, UNSUPPORTED[i].what);
    }
    if (path_is_in_dialect(path.path))
        FAIL(reader, location, "there is no '%s'%s", name, suggest_path(reader, name));
    FAIL(reader, location, "'%s' is Python code that is not run; put its value in the script", name);
}
