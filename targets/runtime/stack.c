/* Keeps a call within 32 KiB of its caller's stack, whose real size cannot be known: it may be a coroutine's.
 *
 * No single function needs much, since large buffers lie in scratch memory. So only nested calls can overflow, and each
 * of them compares the stack pointer with its thread's limit. Past the limit it goes on in a segment, which is a stack
 * that the call allocates like any other memory. When no more segments can be had, the call fails with a status. */
#include "targets/runtime/runtime.h"

/* What a call may use of its caller's stack. Emitted C may be compiled with a larger number. */
#ifndef TENON_STACK_BYTES
#define TENON_STACK_BYTES (32 << 10)
#endif

/* The margins are left for the last function of a chain. That of a segment also suits external functions, and kernels
 * with very wide vectors. */
enum { TENON_STACK_MARGIN = 20 << 10, TENON_SEGMENT_MARGIN = 256 << 10 };

/* A WebAssembly engine has a stack of its own beside this one, and traps when that is full. */
#ifdef __wasm__
enum { TENON_SEGMENT_BYTES = TENON_SEGMENT_MARGIN + (128 << 10), TENON_MOST_SEGMENTS = 1 };
#else
enum { TENON_SEGMENT_BYTES = 1 << 20, TENON_MOST_SEGMENTS = 16 };
#endif

static uintptr_t tenon_stack_pointer(void) {
    return (uintptr_t)__builtin_frame_address(0);
}

TENON_INTERNAL uintptr_t tenon_stack_limit(void) {
    return tenon_stack_pointer() - (TENON_STACK_BYTES - TENON_STACK_MARGIN);
}

/* The subtraction wraps, so an address below that part of the stack counts as far away too. */
TENON_INTERNAL bool tenon_is_near_limit(const TenonThread *thread) {
    return tenon_stack_pointer() - (thread->stack_limit - TENON_STACK_MARGIN) < TENON_STACK_BYTES;
}

#if defined(_WIN64) && defined(__x86_64__)
#define TENON_HAS_SEGMENTS

/* Stack probes and exceptions go by the bounds in the thread's block, so those move too. The callee may use 32 bytes
 * above its return address. */
static int32_t tenon_run_on_stack(void *state, TenonWork *work, char *top) {
    register char *stack __asm__("r8") = top;
    register char *bottom __asm__("r9") = top - TENON_SEGMENT_BYTES;
    register void *frame __asm__("r10") = __builtin_frame_address(0);
    intptr_t status;
    __asm__ volatile("mov %%rsp, %%rbx; mov %%gs:8, %%rsi; mov %%gs:16, %%rdi\n"
                     "mov %%r8, %%gs:8; mov %%r9, %%gs:16; lea -32(%%r8), %%rsp; call *%%rdx\n"
                     "mov %%rbx, %%rsp; mov %%rsi, %%gs:8; mov %%rdi, %%gs:16"
                     : "=a"(status), "+c"(state), "+d"(work), "+r"(stack), "+r"(bottom), "+r"(frame)
                     :
                     : "rbx", "rsi", "rdi", "r11", "cc", "memory");
    return (int32_t)status;
}

#elif defined(__wasm32__)
#define TENON_HAS_SEGMENTS

__asm__(".globaltype __stack_pointer, i32");

static int32_t tenon_run_on_stack(void *state, TenonWork *work, char *top) {
    char *old;
    __asm__ volatile("global.get __stack_pointer\n local.set %0" : "=r"(old) : : "memory");
    __asm__ volatile("local.get %0\n global.set __stack_pointer" : : "r"(top) : "memory");
    int32_t status = work(state);
    __asm__ volatile("local.get %0\n global.set __stack_pointer" : : "r"(old) : "memory");
    return status;
}

#elif defined(__LP64__) && !defined(__CYGWIN__) && (defined(__x86_64__) || defined(__aarch64__))
#define TENON_HAS_SEGMENTS

/* Taking the frame's address gives the function a frame pointer, by which a debugger finds the old stack. */
static int32_t tenon_run_on_stack(void *state, TenonWork *work, char *top) {
    void *frame = __builtin_frame_address(0);
#if defined(__x86_64__)
    intptr_t status;
    __asm__ volatile("mov %%rsp, %%rbx; mov %%rdx, %%rsp; call *%%rsi; mov %%rbx, %%rsp"
                     : "=a"(status), "+D"(state), "+S"(work), "+d"(top), "+c"(frame)
                     :
                     : "rbx", "r8", "r9", "r10", "r11", "cc", "memory");
#else
    register intptr_t status __asm__("x0") = (intptr_t)state;
    register TenonWork *callee __asm__("x1") = work;
    register char *stack __asm__("x2") = top;
    register void *old_frame __asm__("x3") = frame;
    __asm__ volatile("mov x19, sp\n mov sp, x2\n blr x1\n mov sp, x19"
                     : "+r"(status), "+r"(callee), "+r"(stack), "+r"(old_frame)
                     :
                     : "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15", "x16", "x17",
                       "x19", "x30", "cc", "memory");
#endif
    return (int32_t)status;
}

#endif

#ifdef TENON_HAS_SEGMENTS

static int32_t tenon_run_in_segment(TenonThread *thread, TenonWork *work, void *state) {
    /* Through this pointer the compiler cannot see the function, so it assumes that every other register is lost. */
    int32_t (*volatile run)(void *, TenonWork *, char *) = tenon_run_on_stack;
    bool may_grow = thread->segment_count < TENON_MOST_SEGMENTS;
    const TenonBlock *segment = may_grow ? tenon_try_allocate(thread->active, TENON_SEGMENT_BYTES, true) : NULL;
    if (!segment)
        return TENON_TOO_DEEP;
    TenonThread outer = *thread;
    thread->stack_limit = (uintptr_t)segment->data + TENON_SEGMENT_MARGIN;
    thread->segment_count++;
    int32_t status = run(state, work, (char *)segment->data + TENON_SEGMENT_BYTES);
    *thread = outer;
    tenon_release(thread->active, segment->data);
    return status;
}

#else

/* On other machines there are no segments. */
static int32_t tenon_run_in_segment(TenonThread *thread, TenonWork *work, void *state) {
    (void)thread, (void)work, (void)state;
    return TENON_TOO_DEEP;
}

#endif

TENON_INTERNAL int32_t tenon_run_nested(TenonThread *thread, TenonWork *work, void *state) {
    return tenon_stack_pointer() > thread->stack_limit ? work(state) : tenon_run_in_segment(thread, work, state);
}

TENON_INTERNAL int32_t tenon_run_spacious(TenonThread *thread, TenonWork *work, void *state) {
    bool has_room = tenon_stack_pointer() > thread->stack_limit + TENON_SEGMENT_MARGIN;
    return has_room ? work(state) : tenon_run_in_segment(thread, work, state);
}
