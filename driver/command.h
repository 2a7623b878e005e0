/* The command line: every subcommand and option, and what a subcommand is handed. */
#ifndef TENON_DRIVER_COMMAND_H
#define TENON_DRIVER_COMMAND_H

#include "core/ir/node.h"
#include "core/support/map.h"

#include <stdlib.h>

enum { EXIT_USAGE = 2, ANY_NUMBER = 1 << 30 };

/* A subcommand takes the options of some of these groups. */
typedef enum {
    TAKES_NONE = 0,
    TAKES_TARGET = 1, /* What compiling a unit needs to know. */
    TAKES_MODULE = 2, /* What planning a module needs to know. */
    TAKES_WORK = 4,
    TAKES_FOLDER = 8,
    TAKES_OUTPUT = 16,
    TAKES_EMIT = 32,
    TAKES_CALL = 64,
    TAKES_DUMP = 128,
    TAKES_BENCH = 256,
    TAKES_PASSES = 512,
    TAKES_SHARDS = 1024,
    TAKES_LIMIT = 2048,
    TAKES_LOG = 4096,
    TAKES_EXPECT = 8192,
    TAKES_SIZES = 16384,
    TAKES_FORCE = 32768,
    TAKES_REPLACE = 65536,
    TAKES_LINK = 131072,
    TAKES_CALIBRATE = 262144,
    TAKES_READ = TAKES_SIZES | TAKES_REPLACE, /* What reading a model needs to know. */
    TAKES_BUILD = TAKES_TARGET | TAKES_MODULE | TAKES_READ | TAKES_WORK | TAKES_FOLDER,
} OptionGroup;

/* X(name, group, letter or 0, long name, its value's name or NULL, help) */
#define OPTIONS(X)                                                                                                    \
    X(OUTPUT, TAKES_OUTPUT, 'o', "output", "PATH", "where to write the result")                                       \
    X(PARAMS, TAKES_MODULE, 0, "params", "[ENTRY=]W.safetensors",                                                     \
      "bind parameters to these weights, by name; may be repeated")                                                   \
    X(TARGET, TAKES_TARGET, 0, "target", "llvm|c|cuda", "how code is generated (default: llvm)")                      \
    X(CPU, TAKES_TARGET, 0, "cpu", "NAME[,NAME...]", "the CPUs to compile for (default: this machine's)")             \
    X(TRIPLE, TAKES_TARGET, 0, "triple", "T", "the system to compile for, such as aarch64-linux-gnu")                 \
    X(CUDA_ARCH, TAKES_TARGET, 0, "cuda-arch", "sm_90[,...]", "the GPUs to compile for")                              \
    X(CC, TAKES_TARGET, 0, "cc", "PROGRAM", "the C compiler, for --target c and for cross builds")                    \
    X(PRECISION, TAKES_TARGET, 0, "precision", "P",                                                                   \
      "narrow products: float32 (default), bfloat16, int8, int4 or calibrate's file")                                 \
    X(CHECKED, TAKES_TARGET, 0, "checked", NULL, "check every load and store of a PrimFunc at run time")              \
    X(CHECKED_ALL, TAKES_TARGET, 0, "checked-all", NULL, "the same for the kernels that Tenon schedules for a CPU")   \
    X(PLAIN, TAKES_TARGET, 0, "plain", NULL, "no fusion and no scheduling, as a reference")                           \
    X(DEBUG, TAKES_TARGET, 'g', "debug", NULL, "give debuggers and profilers the script's lines and names")           \
    X(DIM, TAKES_SIZES, 0, "dim", "NAME=N|NAME=LOW..HIGH", "fix or bound a symbolic size; may be repeated")           \
    X(SHAPE, TAKES_SIZES, 0, "shape", "INPUT=1,3,h,w", "restate the shape of an ONNX input; may be repeated")         \
    X(REPLACE, TAKES_REPLACE, 0, "replace", "WHAT=FILE:NAME",                                                         \
      "put your function in the place of an operator, binding or node")                                               \
    X(PREFIX, TAKES_MODULE, 0, "prefix", "P", "what the library's symbols start with (default: its NAME)")            \
    X(WEIGHTS, TAKES_MODULE, 0, "weights", "embedded|external|replaceable",                                           \
      "keep the weights in the library, or in a file beside it")                                                      \
    X(EXPORTS, TAKES_MODULE, 0, "exports", NULL,                                                                      \
      "give a static library the symbols of a shared one, to link it into one")                                       \
    X(EMIT, TAKES_EMIT, 0, "emit", "tir|llvm|asm|c|ptx|weights", "write this in place of a library")                  \
    X(STAMP, TAKES_EMIT, 0, "stamp", "F", "do not link yet, but write a file that stands for the library")            \
    X(LINK_TO, TAKES_EMIT, 0, "link-to", "LIB", "finish a build with --stamp: link the library into this file")       \
    X(FORCE, TAKES_FORCE, 0, "force", NULL, "replace files that are there")                                           \
    X(HOLLOW, TAKES_EMIT, 0, "hollow", NULL, "only reserve room for large weights, in a library for your own linker") \
    X(FILL, TAKES_EMIT, 0, "fill", "LIB.so",                                                                          \
      "finish a build with --hollow: put the weights into that linker's output")                                      \
    X(FOLDER, TAKES_FOLDER, 'B', "work-dir", "DIR", "the work folder (default: one in the store)")                    \
    X(JOBS, TAKES_WORK, 'j', "jobs", "N", "run at most N steps at once")                                              \
    X(REPORT, TAKES_WORK, 0, "report", "F.json", "write what was compiled and reused, with times")                    \
    X(TRACE, TAKES_WORK, 0, "trace", "F.json", "write a timeline of the build, for Perfetto")                         \
    X(ENTRY, TAKES_CALL, 0, "entry", "F", "the function to call (default: main)")                                     \
    X(SEED, TAKES_CALL, 0, "seed", "N", "where the random numbers start, if it draws any (default: 0)")               \
    X(EMULATOR, TAKES_CALL, 0, "emulator", "PROGRAM", "run the code of a cross build under this, such as wine")       \
    X(DUMP, TAKES_DUMP, 0, "dump", "NAME,...|all", "also write these intermediates, as DIR/NAME.npy")                 \
    X(EXPECT, TAKES_EXPECT, 0, "expect", "R.npy", "check the results against these arrays; one for each result")      \
    X(TOLERANCE, TAKES_EXPECT | TAKES_BENCH, 0, "tolerance", "RTOL,ATOL",                                             \
      "how far an expected float may be (default: 1e-4,1e-5)")                                                        \
    X(PROFILE, TAKES_BENCH, 0, "profile", NULL, "time each kernel")                                                   \
    X(SECONDS, TAKES_BENCH, 0, "seconds", "S", "how long to measure (default: 1)")                                    \
    X(WITHIN, TAKES_CALIBRATE, 0, "within", "E", "the relative error that the results may have, such as 0.05")        \
    X(SAMPLES, TAKES_CALIBRATE, 0, "samples", "DIR", "call it with the .npy files of each subfolder of DIR")          \
    X(PASSES, TAKES_PASSES, 0, "passes", "A,B", "run these passes first, in order")                                   \
    X(SHARDS, TAKES_SHARDS, 0, "shards", "N", "how many files of units, and of weights, to write (default: 1)")       \
    X(CODE_ONLY, TAKES_LINK, 0, "code-only", NULL, "leave external weights to a link of their own")                   \
    X(LOG, TAKES_LOG, 0, "log", "ID", "print progress for the tenon with this identity")                              \
    X(LIMIT, TAKES_LIMIT, 0, "limit", "SIZE", "gc: shrink the store to SIZE, such as 500M or 0")

#define X(name, ...) OPTION_##name,
typedef enum { OPTIONS(X) OPTION_COUNT } Option;
#undef X

/* X(name, option groups, least operands, most operands, operands, help). From `split` on, they are steps. */
#define SUBCOMMANDS(X)                                                                                              \
    X(build, TAKES_BUILD | TAKES_OUTPUT | TAKES_EMIT, 1, ANY_NUMBER, "FILE... -o libNAME.{so,a}",                   \
      "build a library, and NAME.h beside it")                                                                      \
    X(run, TAKES_BUILD | TAKES_OUTPUT | TAKES_CALL | TAKES_DUMP | TAKES_EXPECT, 1, ANY_NUMBER,                      \
      "FILE|LIB ARG... [-o DIR]", "call a function, and print its results or write DIR/0.npy, 1.npy and so on")     \
    X(bench, TAKES_BUILD | TAKES_CALL | TAKES_BENCH, 1, ANY_NUMBER, "FILE|LIB [FILE|LIB] [ARG...]",                 \
      "time a call, or compare two models' times and results")                                                      \
    X(calibrate, TAKES_BUILD | TAKES_OUTPUT | TAKES_CALL | TAKES_CALIBRATE, 1, ANY_NUMBER,                          \
      "FILE ARG... --within E -o NAME.precision",                                                                   \
      "find the fastest precision for each product that keeps the error within E")                                  \
    X(import, TAKES_SIZES | TAKES_OUTPUT | TAKES_FORCE, 1, 1, "MODEL.onnx -o NAME.py",                              \
      "write an ONNX model as a script, and its weights as NAME.safetensors")                                       \
    X(check, TAKES_READ, 1, ANY_NUMBER, "FILE...", "read files and infer their types")                              \
    X(opt, TAKES_PASSES | TAKES_READ, 1, 1, "FILE", "print a script with its inferred types, after some passes")    \
    X(diff, TAKES_NONE, 2, 2, "A B", "compare the structure of two scripts")                                        \
    X(hash, TAKES_READ, 1, 1, "FILE", "print the structural hash of each function")                                 \
    X(explain, TAKES_FOLDER, 0, 0, "", "say why each unit of the last build was compiled, and where the time went") \
    X(graph, TAKES_FOLDER, 0, 0, "", "print the units of the last build for Graphviz")                              \
    X(cache, TAKES_LIMIT, 1, 1, "stats|gc|verify", "measure, shrink or check the store")                            \
    X(split, TAKES_TARGET | TAKES_MODULE | TAKES_READ | TAKES_OUTPUT | TAKES_SHARDS, 1, ANY_NUMBER,                 \
      "FILE... -o DIR/libNAME.{so,a}",                                                                              \
      "write DIR/NAME.h, NAME.recipe, and NAME.I.units and NAME.I.folds for each shard I")                          \
    X(legalize, TAKES_OUTPUT | TAKES_LOG, 1, 1, "UNITS -o UNITS", "turn a shard's stages into loops")               \
    X(codegen, TAKES_OUTPUT | TAKES_LOG, 1, 1, "UNITS -o PART", "compile a shard's units, legalized or not")        \
    X(pack, TAKES_OUTPUT | TAKES_LOG, 1, 1, "FOLDS -o PART", "fold and pack a shard's weights")                     \
    X(link, TAKES_OUTPUT | TAKES_LINK, 1, ANY_NUMBER, "RECIPE PART... -o libNAME.{so,a}|NAME.weights",              \
      "link the parts into a library, or into its file of weights")

typedef struct {
    Arena *arena;
    Diagnostics *diagnostics;
    Context *context;
    const char *name;
    Strings operands;              /* As many as the subcommand's row allows. */
    Strings options[OPTION_COUNT]; /* The values given, in order. A flag's value is "". */
    Map outputs;                   /* Those that it has claimed (driver/claim.h). */
} Command;

/* Each returns the exit status. It runs under `diagnostics_protect`: its messages are printed for it, and any error
 * makes the status 1. It prints its own results to standard output, whose failure is checked for it. */
#define X(name, ...) int command_##name(Command *command);
SUBCOMMANDS(X)
#undef X

/* Gives a command a new arena, which the caller destroys, and all that lives in it. Its words stay. */
void command_open(Command *command);

/* The last value given for an option, or NULL. */
const char *command_option(const Command *command, Option option);

/* The same for an option that must be given, and for one whose value is a positive integer. */
const char *command_required(const Command *command, Option option);
int command_count(const Command *command, Option option, int otherwise);

/* An option's long name, without dashes, and its group. */
const char *command_option_name(Option option);
OptionGroup command_option_group(Option option);

/* What --passes may name, with commas between. */
const char *command_pass_names(Arena *arena);

/* Whether the whole word is a number as C writes one, or `inf` or `nan`. */
bool word_number(const char *word, double *number);

/* Whether a file's name ends so, in small letters or in capitals. */
bool word_has_suffix(const char *word, const char *suffix);

/* Reports wrong usage and exits with status 2. */
_Noreturn void command_misused(const Command *command, const char *format, ...) PRINTF_LIKE(2);

/* Runs a command line, and returns its exit status. */
int command_main(int count, char **words);

#endif
