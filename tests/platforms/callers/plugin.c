/* A Windows program that loads model.dll, has it start threads, and frees it. It prints how many threads there were
 * during the call, and whether the library is still loaded. With an argument, the threads are a context's. */
#include "model.h"

#include <stdio.h>
#include <windows.h>

#include <tlhelp32.h>

static int count_threads(void) {
    HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    THREADENTRY32 entry = {.dwSize = sizeof entry};
    int count = 0;
    for (BOOL has_more = Thread32First(snapshot, &entry); has_more; has_more = Thread32Next(snapshot, &entry))
        count += entry.th32OwnerProcessID == GetCurrentProcessId();
    CloseHandle(snapshot);
    return count;
}

#define FIND(library, name) ((__typeof__(name) *)(void *)GetProcAddress(library, #name))

int main(int count, char **words) {
    static float data[MODEL_SCALE_X_COUNT], result[MODEL_SCALE_X_COUNT];
    (void)words;
    HMODULE library = LoadLibraryW(L"pl\u00fcg/model.dll");
    TenonTensor x = model_scale_x(data), y = model_scale_x(result);
    TenonContext context = {.threads = count > 1 ? 5 : 0};
    if (!library || FIND(library, model_scale)(&x, &y, &context))
        return 1;
    int threads = count_threads();
    FIND(library, model_destroy_context)(&context);
    FreeLibrary(library);
    printf("%d threads, %s\n", threads, GetModuleHandleW(L"model.dll") ? "loaded" : "unloaded");
    return 0;
}
