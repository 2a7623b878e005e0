/* The command line: every subcommand and option, and what a subcommand is handed. */
#ifndef TENON_DRIVER_COMMAND_H
#define TENON_DRIVER_COMMAND_H

#include "core/ir/node.h"

enum { EXIT_USAGE = 2, ANY_NUMBER = 1 << 30 };

/* A subcommand takes the options of some of these groups. */
typedef enum {
    FOR_NONE = 0,
    FOR_TARGET = 1, /* What compiling a unit needs to know. */
    FOR_MODULE = 2, /* What planning a module needs to know. */
    FOR_WORK = 4,
    FOR_FOLDER = 8,
    FOR_OUTPUT = 16,
    FOR_EMIT = 32,
    FOR_CALL = 64,
    FOR_DUMP = 128,
    FOR_BENCH = 256,
    FOR_PASSES = 512,
    FOR_SHARDS = 1024,
    FOR_LIMIT = 2048,
    FOR_BUILD = FOR_TARGET | FOR_MODULE | FOR_WORK | FOR_FOLDER,
} OptionGroup;

/* X(name, group, letter or 0, long name, its value's name or NULL, help) */
#define OPTIONS(X)                                                                                                    \
    X(OUTPUT, FOR_OUTPUT, 'o', "output", "PATH", "where to write the result")                                         \
    X(PARAMS, FOR_MODULE, 0, "params", "W.safetensors", "bind parameters to these weights, by name; may be repeated") \
    X(TARGET, FOR_TARGET, 0, "target", "llvm|c|cuda", "how code is generated (default: llvm)")                        \
    X(CPU, FOR_TARGET, 0, "cpu", "NAME[,NAME...]", "the CPUs to compile for (default: this machine's)")               \
    X(TRIPLE, FOR_TARGET, 0, "triple", "T", "the system to compile for, such as aarch64-linux-gnu")                   \
    X(CUDA_ARCH, FOR_TARGET, 0, "cuda-arch", "sm_90[,...]", "the GPUs to compile for")                                \
    X(CC, FOR_TARGET, 0, "cc", "PROGRAM", "the C compiler, for --target c and for cross builds")                      \
    X(CHECKED, FOR_TARGET, 0, "checked", NULL, "check every load and store of a PrimFunc at run time")                \
    X(PLAIN, FOR_TARGET, 0, "plain", NULL, "no fusion and no scheduling, as a reference")                             \
    X(DEBUG, FOR_TARGET, 'g', "debug", NULL, "give debuggers and profilers the script's lines and names")             \
    X(DIM, FOR_MODULE, 0, "dim", "NAME=N|NAME=LOW..HIGH", "fix or bound a symbolic size; may be repeated")            \
    X(PREFIX, FOR_MODULE, 0, "prefix", "P", "what the library's symbols start with (default: its NAME)")              \
    X(WEIGHTS, FOR_MODULE, 0, "weights", "embedded|external",                                                         \
      "keep the weights in the library, or in a file beside it")                                                      \
    X(EMIT, FOR_EMIT, 0, "emit", "tir|llvm|asm|c|ptx", "write this text in place of a library")                       \
    X(FOLDER, FOR_FOLDER, 'B', "work-dir", "DIR", "the work folder (default: one in the store)")                      \
    X(JOBS, FOR_WORK, 'j', "jobs", "N", "run at most N steps at once")                                                \
    X(REPORT, FOR_WORK, 0, "report", "F.json", "write what was compiled and reused, with times")                      \
    X(TRACE, FOR_WORK, 0, "trace", "F.json", "write a timeline of the build, for Perfetto")                           \
    X(ENTRY, FOR_CALL, 0, "entry", "F", "the function to call (default: main)")                                       \
    X(DUMP, FOR_DUMP, 0, "dump", "NAME,...|all", "also write these intermediates, as DIR/NAME.npy")                   \
    X(PROFILE, FOR_BENCH, 0, "profile", NULL, "time each kernel")                                                     \
    X(SECONDS, FOR_BENCH, 0, "seconds", "S", "how long to measure (default: 1)")                                      \
    X(PASSES, FOR_PASSES, 0, "passes", "A,B", "run these passes first, in order")                                     \
    X(SHARDS, FOR_SHARDS, 0, "shards", "N", "how many shards of code to write (default: 1)")                          \
    X(LIMIT, FOR_LIMIT, 0, "limit", "SIZE", "gc: shrink the store to SIZE, such as 500M or 0")

#define X(name, ...) OPTION_##name,
typedef enum { OPTIONS(X) OPTION_COUNT } Option;
#undef X

/* X(name, option groups, least operands, most operands, operands, help). `command_NAME` is in driver/NAME.c. */
#define SUBCOMMANDS(X)                                                                                            \
    X(build, FOR_BUILD | FOR_OUTPUT | FOR_EMIT, 1, ANY_NUMBER, "FILE... -o libNAME.{so,a}",                       \
      "build a library, and NAME.h beside it")                                                                    \
    X(run, FOR_BUILD | FOR_OUTPUT | FOR_CALL | FOR_DUMP, 1, ANY_NUMBER, "FILE|LIB ARG... [-o DIR]",               \
      "call a function, and print its results or write DIR/0.npy, 1.npy, ...")                                    \
    X(bench, FOR_BUILD | FOR_CALL | FOR_BENCH, 1, ANY_NUMBER, "FILE|LIB [ARG...]", "time a call")                 \
    X(check, FOR_NONE, 1, ANY_NUMBER, "FILE...", "read scripts and infer their types")                            \
    X(opt, FOR_PASSES, 1, 1, "FILE", "print a script with its inferred types, after some passes")                 \
    X(diff, FOR_NONE, 2, 2, "A B", "compare the structure of two scripts")                                        \
    X(hash, FOR_NONE, 1, 1, "FILE", "print the structural hash of each function")                                 \
    X(explain, FOR_FOLDER, 0, 0, "", "say why each unit of the last build was compiled, and where the time went") \
    X(graph, FOR_FOLDER, 0, 0, "", "print the units of the last build for Graphviz")                              \
    X(cache, FOR_LIMIT, 1, 1, "stats|gc|verify", "measure, shrink or check the store")

typedef struct {
    Arena *arena;
    Diagnostics *diagnostics;
    Context *context;
    const char *name;
    Strings operands;              /* As many as the subcommand's row allows. */
    Strings options[OPTION_COUNT]; /* The values given, in order. A flag's value is "". */
} Command;

/* Each returns the exit status. It runs under `diagnostics_protect`: its messages are printed for it, and any error
 * makes the status 1. It prints its own results to standard output, whose failure is checked for it. */
#define X(name, ...) int command_##name(Command *command);
SUBCOMMANDS(X)
#undef X

/* The last value given for an option, or NULL. */
const char *command_option(const Command *command, Option option);

/* Reports wrong usage and exits with status 2. */
_Noreturn void command_misused(const Command *command, const char *format, ...) PRINTF_LIKE(2);

/* Runs a command line, and returns its exit status. */
int command_main(int count, char **words);

#endif
