# Joins PARTS into FOLDER/cuda.c, whose one symbol carries a hash of it, and writes the file that embeds it.
include(${CMAKE_CURRENT_LIST_DIR}/../parts.cmake)

read_parts(parts ${PARTS})
write_keyed_source(key ${FOLDER}/cuda.c "${preamble}${parts}")
file(WRITE ${FOLDER}/embedded.c "#include \"targets/cuda/cuda.h\"
const char CUDA_ACCELERATOR_SYMBOL[] = \"tenon_cuda_${key}\";
EMBED(CUDA_RUNTIME_SOURCE, \"cuda.c\");
EMBED(CUDA_RUNTIME_OBJECT, \"cuda.o\");
")
