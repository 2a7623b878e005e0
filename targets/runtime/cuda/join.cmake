# Joins PARTS into FOLDER/cuda.c, whose one symbol carries a hash of it, and writes the file that embeds it.
set(source "#ifndef _GNU_SOURCE\n#define _GNU_SOURCE\n#endif\n")
foreach(path IN LISTS PARTS)
    file(READ ${path} text)
    string(APPEND source "${text}\n")
endforeach()
string(REGEX REPLACE "#include \"[^\"]*\"\n+" "" source "${source}")
string(SHA256 key "${source}")
string(SUBSTRING ${key} 0 16 key)

file(WRITE ${FOLDER}/cuda.c "#define TENON_KEY(name) name##_${key}\n${source}")
file(WRITE ${FOLDER}/embedded.c "#include \"targets/cuda/cuda.h\"
const char CUDA_ACCELERATOR_SYMBOL[] = \"tenon_cuda_${key}\";
EMBED(CUDA_RUNTIME_SOURCE, \"cuda.c\");
EMBED(CUDA_RUNTIME_OBJECT, \"cuda.o\");
")
