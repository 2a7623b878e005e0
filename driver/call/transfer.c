/* Each transfer is a session of its own, for a library that has no weights. */
#include "driver/call/transfer.h"

#include <stdio.h>

static const TenonLibrary BARE_LIBRARY = {0};

static void check(Diagnostics *diagnostics, const TenonSession *session, int32_t status) {
    if (status)
        diagnostics_fail(diagnostics, NO_LOCATION, "%s", session->reason);
}

static void finish(Diagnostics *diagnostics, const TenonAccelerator *accelerator, TenonSession *session,
                   int32_t status) {
    int32_t last = accelerator->end(session);
    check(diagnostics, session, status ? status : last);
}

void transfer_to_device(Diagnostics *diagnostics, const TenonAccelerator *accelerator, TenonTensor *tensor,
                        Bytes bytes) {
    TenonSession session = {.library = &BARE_LIBRARY, .waits = true, .reason = "the GPU has no room for the arguments"};
    tensor->device.device_type = accelerator->device_type;
    if (!bytes.size)
        return;
    check(diagnostics, &session, accelerator->begin(&session));
    tensor->data = accelerator->allocate(&session, (int64_t)bytes.size);
    finish(diagnostics, accelerator, &session,
           tensor->data ? accelerator->write(&session, tensor->data, bytes.data, (int64_t)bytes.size)
                        : TENON_OUT_OF_MEMORY);
}

void transfer_to_host(Diagnostics *diagnostics, const TenonAccelerator *accelerator, void *host, const void *source,
                      size_t size) {
    TenonSession session = {.library = &BARE_LIBRARY};
    check(diagnostics, &session, accelerator->begin(&session));
    finish(diagnostics, accelerator, &session, accelerator->read(&session, host, source, (int64_t)size));
}

void transfer_print_device_code(Diagnostics *diagnostics, const TenonAccelerator *accelerator) {
    TenonSession session = {.library = &BARE_LIBRARY};
    check(diagnostics, &session, accelerator->begin(&session));
    finish(diagnostics, accelerator, &session, TENON_OK);
    if (session.cubin_count || session.ptx_count)
        printf("units loaded: %d from cubins, %d from PTX%s\n", session.cubin_count, session.ptx_count,
               session.ptx_count ? ", which the driver had to compile; name this GPU in --cuda-arch" : "");
}
