/* A tensor as TVM saves it in a script's metadata: this head, the sizes and the number of bytes as int64, and then the
 * bytes, all in base64. */
#ifndef TENON_CORE_SCRIPT_SAVED_TENSOR_H
#define TENON_CORE_SCRIPT_SAVED_TENSOR_H

#include "core/ir/dtype.h"

#define TENSOR_MAGIC UINT64_C(0xDD5E40F096B4A13F)
#define TENSOR_MARK "P6G0lvBAXt0" /* How that begins in base64. */
#define BASE64_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

typedef struct {
    uint64_t magic, reserved;
    int32_t device_type, device, rank;
    DataType dtype;
} TensorHead;

#endif
