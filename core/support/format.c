#include "core/support/format.h"

#include <string.h>

#define MAGIC(offset, bytes) offset, bytes, sizeof(bytes) - 1
#define UTF16 "UTF-16 text; save it as UTF-8"
#define EXPORT "export the model with torch.onnx.export"
#define PICKLE "a Python pickle; " EXPORT
#define ONNX_MAGIC "\x08" /* The field `ir_version`, which writers put first. */
#define WEB_PAGE "a web page; download the raw file in its place"

static const struct {
    size_t offset;
    const char *magic;
    size_t size;
    const char *description;
} FORMATS[] = {
    {MAGIC(0, "version https://git-lfs"), "a Git LFS pointer; run 'git lfs pull' to fetch the file itself"},
    {MAGIC(0, "\x93NUMPY"), "a NumPy array; pass it as an argument of 'tenon run'"},
    {MAGIC(5, "\0\0\0{"), "a .safetensors file; pass it with --params"},
    {MAGIC(0, "PK\3\4"), "a zip archive, such as an .npz file or a PyTorch checkpoint; save each array as .npy, or "
                         "weights as .safetensors. If it is a whole model, " EXPORT},
    {MAGIC(0, "\x1F\x8B"), "compressed with gzip; unpack it with gunzip"},
    {MAGIC(0, "<!DOCTYPE html"), WEB_PAGE},
    {MAGIC(0, "<!doctype html"), WEB_PAGE},
    {MAGIC(0, "(dp0\n"), PICKLE},
    {MAGIC(0, "(lp0\n"), PICKLE},
    {MAGIC(0, "ccopy_reg\n"), PICKLE},
    {MAGIC(0, "\x80\2"), PICKLE},
    {MAGIC(0, "\x80\3"), PICKLE},
    {MAGIC(0, "\x80\4"), PICKLE},
    {MAGIC(0, "\x80\5"), PICKLE},
    {MAGIC(0, "\xFF\xFE"), UTF16},
    {MAGIC(0, "\xFE\xFF"), UTF16},
    {MAGIC(0, "GGUF"), "a GGUF model; convert its weights to .safetensors"},
    {MAGIC(0, "{\n \"cells\""), "a Jupyter notebook; copy the script into a .py file"},
    {MAGIC(0, "\177ELF"), "a compiled program or library"},
    {MAGIC(0, "!<arch>\n"), "a static library; link it into a program, or build a .so to run"},
    {MAGIC(0, ONNX_MAGIC), "an ONNX model, it seems; pass it as a FILE, under a name that ends in .onnx"},
};

const char *format_describe(Bytes file) {
    for (size_t i = 0; i < COUNT_OF(FORMATS); i++)
        if (file.size >= FORMATS[i].offset + FORMATS[i].size &&
            !memcmp(file.data + FORMATS[i].offset, FORMATS[i].magic, FORMATS[i].size))
            return FORMATS[i].description;
    return NULL;
}

bool format_is_onnx(Bytes file) {
    return file.size && *file.data == *ONNX_MAGIC;
}
