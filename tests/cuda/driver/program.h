/* A PTX module, decoded for the interpreter. Every operand is a slot of its function's register file: immediates,
 * addresses of variables and special registers get slots that are filled when the function starts. A slot's bits
 * above the width of its register mean nothing, so each instruction extends what it reads by its own type. */
#ifndef TENON_TESTS_CUDA_PROGRAM_H
#define TENON_TESTS_CUDA_PROGRAM_H

#include "core/support/list.h"
#include "core/support/map.h"

#include <stdbool.h>
#include <stdint.h>

typedef enum { CLASS_NONE, CLASS_UNSIGNED, CLASS_SIGNED, CLASS_FLOAT, CLASS_BFLOAT } TypeClass;

/* `.bN` and `.pred` count as unsigned. `.f16x2` has 16 bits and is a pair. */
typedef struct {
    uint8_t kind, bits;
    bool is_pair;
} Type;

typedef enum { SPACE_GLOBAL, SPACE_CONSTANT, SPACE_SHARED, SPACE_LOCAL, SPACE_PARAMETER, SPACE_GENERIC } Space;
#define SPACE_NAMES "global const shared local param"

typedef struct Thread Thread;
typedef struct Instruction Instruction;
typedef struct Function Function;

/* Executes an instruction and returns the next one, or NULL if the thread has to wait or has ended. */
typedef const Instruction *Handler(Thread *thread, const Instruction *instruction);

/* Bytes of a function's frame in local memory. Parameters live there too. */
typedef struct {
    uint32_t offset, size;
} Extent;
typedef LIST(Extent) ExtentList;

typedef struct {
    Function *callee;
    ExtentList arguments, results;
} Call;

enum { MAXIMUM_OPERANDS = 14, WARP_SIZE = 32 };

struct Instruction {
    Handler *run;
    uint32_t slots[MAXIMUM_OPERANDS]; /* In the order written, with vectors spread out. */
    Type type, source, second_source; /* The type suffixes, in order. */
    uint8_t count;                    /* Of slots. */
    uint8_t variant, mode;            /* The handler's own. */
    uint8_t space, lanes;
    uint8_t multiply_adds; /* For each thread. */
    bool divides;          /* Integers. */
    bool synchronizes;     /* An atomic that releases and acquires across the whole GPU. */
    bool flushes, saturates;
    bool has_second_result; /* `d|p` */
    bool has_short_address; /* The address is in a 32-bit register. */
    int rounding;           /* FE_TONEAREST and the like. */
    int line;
    union {
        int64_t offset; /* Of an address; for a branch, in instructions. */
        const Call *call;
    };
};

#define SPECIAL_REGISTERS                                                                                    \
    "%tid.x %tid.y %tid.z %ntid.x %ntid.y %ntid.z %ctaid.x %ctaid.y %ctaid.z %nctaid.x %nctaid.y %nctaid.z " \
    "%laneid %warpid"

/* What a slot starts as. The first are the special registers, in the order of their names. */
typedef enum {
    START_THREAD = 0,
    START_BLOCK_SIZE = 3,
    START_BLOCK = 6,
    START_GRID_SIZE = 9,
    START_LANE = 12,
    START_WARP,
    START_CONSTANT,
    START_FRAME,
    START_DYNAMIC_SHARED
} StartKind;

typedef struct {
    uint32_t slot;
    StartKind kind;
    uint64_t value; /* Added to what the kind gives. */
} Start;

struct Function {
    const char *name;
    bool is_entry;
    ExtentList parameters, results;
    LIST(Instruction) code; /* Empty if the function is only declared. */
    LIST(Start) constants, specials;
    uint32_t slot_count, frame_bytes, shared_bytes;
    uint32_t thread_limit;      /* From `.maxntid`, or 0. */
    uint32_t required_block[3]; /* From `.reqntid`, or zeros. */
    uint32_t dynamic_shared_limit;
};

typedef struct {
    Arena *arena;
    LIST(Function *) functions;
    LIST(uint64_t) allocations; /* Its global variables. */
    const char *version;        /* Such as "7.8". */
    int architecture;           /* 80 for `.target sm_80`. */
} Program;

/* NULL, after a message on standard error, if the text is not PTX or needs what the interpreter lacks. */
Program *program_parse(const char *text);
void program_destroy(Program *program);

#endif
