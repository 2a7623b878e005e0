/* Windows 7 and later, with either MinGW's C library or Microsoft's. What is used of them is declared here, under
 * names of our own, since <windows.h> defines thousands of words that a script may use as well. */
#include "targets/runtime/system.h"

#if TENON_HOSTED && defined(_WIN32)

#ifndef _WIN64
#error "On Windows, only 64-bit programs are supported."
#endif

#define TENON_WIN32(result, name, ...) __attribute__((dllimport)) result tenon_##name(__VA_ARGS__) __asm__(#name)

TENON_WIN32(void *, CreateThread, void *security, size_t stack, uint32_t (*run)(void *), void *argument, uint32_t flags,
            uint32_t *id);
TENON_WIN32(uint32_t, WaitForSingleObject, void *handle, uint32_t milliseconds);
TENON_WIN32(int, CloseHandle, void *handle);
TENON_WIN32(unsigned char, TryAcquireSRWLockExclusive, TenonLock *lock);
TENON_WIN32(void, AcquireSRWLockExclusive, TenonLock *lock);
TENON_WIN32(void, ReleaseSRWLockExclusive, TenonLock *lock);
TENON_WIN32(int, SleepConditionVariableSRW, TenonCondition *condition, TenonLock *lock, uint32_t milliseconds,
            uint32_t flags);
TENON_WIN32(void, WakeAllConditionVariable, TenonCondition *condition);
TENON_WIN32(int, SwitchToThread, void);
TENON_WIN32(uint32_t, GetCurrentThreadId, void);
TENON_WIN32(void *, GetCurrentProcess, void);
TENON_WIN32(int, GetProcessAffinityMask, void *process, uint64_t *allowed, uint64_t *all);
TENON_WIN32(uint32_t, GetActiveProcessorCount, uint16_t group);
TENON_WIN32(int, QueryPerformanceCounter, int64_t *ticks);
TENON_WIN32(int, QueryPerformanceFrequency, int64_t *ticks);
TENON_WIN32(void *, VirtualAlloc, void *address, size_t bytes, uint32_t kind, uint32_t protection);
TENON_WIN32(int, VirtualFree, void *address, size_t bytes, uint32_t kind);
TENON_WIN32(int, GetModuleHandleExW, uint32_t flags, const void *address, void **module);
TENON_WIN32(uint32_t, GetModuleFileNameW, void *module, uint16_t *path, uint32_t room);
TENON_WIN32(int, MultiByteToWideChar, uint32_t page, uint32_t flags, const char *text, int size, uint16_t *wide,
            int room);
TENON_WIN32(void *, CreateFileW, const uint16_t *path, uint32_t access, uint32_t sharing, void *security,
            uint32_t creation, uint32_t flags, void *model);
TENON_WIN32(int, GetFileSizeEx, void *file, int64_t *bytes);
TENON_WIN32(void *, CreateFileMappingW, void *file, void *security, uint32_t protection, uint32_t high, uint32_t low,
            const uint16_t *name);
TENON_WIN32(void *, MapViewOfFile, void *mapping, uint32_t access, uint32_t high, uint32_t low, size_t bytes);
TENON_WIN32(int, UnmapViewOfFile, const void *view);

/* Of the C library, which may be linked statically. */
char *tenon_getenv(const char *name) __asm__("getenv");
void *tenon_standard_stream(unsigned number) __asm__("__acrt_iob_func");
size_t tenon_fwrite(const void *items, size_t size, size_t count, void *stream) __asm__("fwrite");
int tenon_fflush(void *stream) __asm__("fflush");
#ifdef __MINGW32__
int tenon_snprintf(char *text, size_t room, const char *format, ...) __asm__("__mingw_snprintf");
#else
#pragma comment(lib, "legacy_stdio_definitions") /* Otherwise it is only an inline function in a header. */
int tenon_snprintf(char *text, size_t room, const char *format, ...) __asm__("snprintf");
#endif

#define TENON_FOR_EVER UINT32_MAX
#define TENON_READ_ACCESS 0x80000000U

enum { TENON_STACK_IS_RESERVED = 0x10000, TENON_ALL_GROUPS = 0xFFFF, TENON_UTF8 = 65001, TENON_LONGEST_PATH = 32768 };
enum { TENON_MODULE_PINNED = 1, TENON_MODULE_UNCOUNTED = 2, TENON_MODULE_BY_ADDRESS = 4 };
enum { TENON_PAGES_COMMITTED = 0x3000, TENON_PAGES_RELEASED = 0x8000, TENON_READ_ONLY = 2, TENON_READ_WRITE = 4 };
enum { TENON_OTHERS_READ_OR_DELETE = 5, TENON_EXISTING_FILE = 3, TENON_VIEW_FOR_READING = 4 };

static uint32_t tenon_run_worker(void *state) {
    const TenonWorker *worker = state;
    worker->run(worker->argument);
    return 0;
}

TENON_INTERNAL bool tenon_start_worker(TenonWorker *worker) {
    worker->handle =
        tenon_CreateThread(NULL, TENON_WORKER_STACK, tenon_run_worker, worker, TENON_STACK_IS_RESERVED, NULL);
    return worker->handle;
}

TENON_INTERNAL void tenon_join_worker(TenonWorker *worker) {
    tenon_WaitForSingleObject(worker->handle, TENON_FOR_EVER);
    tenon_CloseHandle(worker->handle);
}

/* A DLL is unloaded under a lock that a thread needs in order to end. */
TENON_INTERNAL bool tenon_stay_loaded(void) {
    static const char inside = 0;
    void *module;
    tenon_GetModuleHandleExW(TENON_MODULE_BY_ADDRESS | TENON_MODULE_PINNED, &inside, &module);
    return true;
}

TENON_INTERNAL bool tenon_try_acquire(TenonLock *lock) {
    return tenon_TryAcquireSRWLockExclusive(lock);
}

TENON_INTERNAL void tenon_acquire(TenonLock *lock) {
    tenon_AcquireSRWLockExclusive(lock);
}

TENON_INTERNAL void tenon_let_go(TenonLock *lock) {
    tenon_ReleaseSRWLockExclusive(lock);
}

TENON_INTERNAL void tenon_wait_for(TenonCondition *condition, TenonLock *lock) {
    tenon_SleepConditionVariableSRW(condition, lock, TENON_FOR_EVER, 0);
}

TENON_INTERNAL void tenon_notify_all(TenonCondition *condition) {
    tenon_WakeAllConditionVariable(condition);
}

TENON_INTERNAL void tenon_retire(TenonCondition *condition, TenonLock *lock) {
    (void)condition, (void)lock;
}

TENON_INTERNAL void tenon_yield(void) {
    tenon_SwitchToThread();
}

TENON_INTERNAL uintptr_t tenon_thread_id(void) {
    return tenon_GetCurrentThreadId();
}

TENON_INTERNAL long tenon_process_id(void) {
    return 0;
}

/* A process that spans several groups of processors has no mask. */
TENON_INTERNAL long tenon_usable_processors(void) {
    uint64_t allowed = 0, all;
    long count = 0;
    for (tenon_GetProcessAffinityMask(tenon_GetCurrentProcess(), &allowed, &all); allowed; allowed &= allowed - 1)
        count++;
    return count ? count : (long)tenon_GetActiveProcessorCount(TENON_ALL_GROUPS);
}

TENON_INTERNAL double tenon_seconds(void) {
    int64_t ticks, per_second;
    tenon_QueryPerformanceCounter(&ticks);
    tenon_QueryPerformanceFrequency(&per_second);
    return (double)ticks / (double)per_second;
}

TENON_INTERNAL void *tenon_map_pages(size_t bytes) {
    return tenon_VirtualAlloc(NULL, bytes, TENON_PAGES_COMMITTED, TENON_READ_WRITE);
}

TENON_INTERNAL void tenon_unmap_pages(void *memory, size_t bytes) {
    (void)bytes;
    tenon_VirtualFree(memory, 0, TENON_PAGES_RELEASED);
}

/* On Windows, huge pages take a privilege that ordinary programs do not have. */
TENON_INTERNAL void tenon_advise_pages(const void *memory, size_t bytes, bool are_huge) {
    (void)memory, (void)bytes, (void)are_huge;
}

static bool tenon_weights_path(const TenonLibrary *library, uint16_t path[TENON_LONGEST_PATH]) {
    void *module;
    if (!tenon_GetModuleHandleExW(TENON_MODULE_BY_ADDRESS | TENON_MODULE_UNCOUNTED, library, &module))
        return false;
    int folder = (int)tenon_GetModuleFileNameW(module, path, TENON_LONGEST_PATH);
    while (folder && path[folder - 1] != '\\' && path[folder - 1] != '/')
        folder--;
    int room = TENON_LONGEST_PATH - folder;
    return folder && room && tenon_MultiByteToWideChar(TENON_UTF8, 0, library->weights_file, -1, path + folder, room);
}

/* NULL if it cannot be opened. */
static void *tenon_open_weights(const TenonLibrary *library, const char **why) {
    uint16_t *path = __builtin_malloc(TENON_LONGEST_PATH * sizeof *path);
    void *file = NULL;
    *why = path ? TENON_NO_FOLDER : NULL;
    if (path && tenon_weights_path(library, path)) {
        file =
            tenon_CreateFileW(path, TENON_READ_ACCESS, TENON_OTHERS_READ_OR_DELETE, NULL, TENON_EXISTING_FILE, 0, NULL);
        *why = "the file is missing, or cannot be read";
    }
    __builtin_free(path);
    return (intptr_t)file == -1 ? NULL : file;
}

TENON_INTERNAL char *tenon_map_file(const TenonLibrary *library, const char **why) {
    void *file = tenon_open_weights(library, why);
    if (!file)
        return NULL;
    int64_t bytes;
    bool fits = tenon_GetFileSizeEx(file, &bytes) && bytes == library->weights_bytes;
    void *mapping = fits ? tenon_CreateFileMappingW(file, NULL, TENON_READ_ONLY, 0, 0, NULL) : NULL;
    char *data = mapping ? tenon_MapViewOfFile(mapping, TENON_VIEW_FOR_READING, 0, 0, 0) : NULL;
    *why = fits ? NULL : TENON_WRONG_WEIGHTS;
    if (mapping)
        tenon_CloseHandle(mapping);
    tenon_CloseHandle(file);
    return data;
}

TENON_INTERNAL void tenon_unmap_file(char *data, size_t bytes) {
    (void)bytes;
    tenon_UnmapViewOfFile(data);
}

TENON_INTERNAL void tenon_output(const char *text, size_t size) {
    tenon_fwrite(text, 1, size, tenon_standard_stream(1));
    tenon_fflush(tenon_standard_stream(1));
}

TENON_INTERNAL const char *tenon_setting(const char *name) {
    return tenon_getenv(name);
}

TENON_INTERNAL void tenon_print_float(char *text, size_t room, double number, int digits) {
    tenon_snprintf(text, room, "%.*g", digits, number);
}

#endif
