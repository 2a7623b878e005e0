/* Copies between the command's arrays and a library's accelerator. A failure stops the work. */
#ifndef TENON_DRIVER_CALL_TRANSFER_H
#define TENON_DRIVER_CALL_TRANSFER_H

#include "core/support/diagnostics.h"
#include "targets/runtime/accelerator.h"

/* Points the tensor at a copy of the bytes on the device, which lasts until the library is unloaded. */
void transfer_to_device(Diagnostics *diagnostics, const TenonAccelerator *accelerator, TenonTensor *tensor,
                        Bytes bytes);
void transfer_to_host(Diagnostics *diagnostics, const TenonAccelerator *accelerator, void *host, const void *source,
                      size_t size);

/* Prints a line that says in which form the driver has loaded the kernels so far, if the library tells. */
void transfer_print_device_code(Diagnostics *diagnostics, const TenonAccelerator *accelerator);

#endif
