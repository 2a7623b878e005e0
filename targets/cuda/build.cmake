# The run-time part is joined into one source, compiled for this machine, and both are embedded in `tenon`. None of this
# needs the toolkit.
set(cuda_parts ../../core/host/abi.h ../../core/host/steps.h types.h manifest.h accelerator.h launch.h
    cuda/cuda.h cuda/driver.c cuda/chunks.c cuda/graphs.c cuda/session.c)
list(TRANSFORM cuda_parts PREPEND ${PROJECT_SOURCE_DIR}/targets/runtime/)
set(cuda_folder ${PROJECT_BINARY_DIR}/runtime/cuda)
set(cuda_options -std=c11 -O2 -fPIC -fvisibility=hidden -fno-stack-protector -fno-strict-aliasing -U_FORTIFY_SOURCE
    -Wall -Wextra -Wpedantic -Wshadow)
if(TENON_WERROR)
    list(APPEND cuda_options -Werror)
endif()
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
    list(APPEND cuda_options -mno-outline-atomics)
endif()

add_custom_command(OUTPUT ${cuda_folder}/embedded.c ${cuda_folder}/cuda.c ${cuda_folder}/cuda.o
    COMMAND ${CMAKE_COMMAND} "-DPARTS=${cuda_parts}" -DFOLDER=${cuda_folder} -P ${CMAKE_CURRENT_LIST_DIR}/join.cmake
    COMMAND ${CMAKE_C_COMPILER} ${cuda_options} -c ${cuda_folder}/cuda.c -o ${cuda_folder}/cuda.o
    DEPENDS ${cuda_parts} ${CMAKE_CURRENT_LIST_DIR}/join.cmake
    COMMENT "Compiling the CUDA runtime"
    VERBATIM)
target_sources(tenon_targets PRIVATE ${cuda_folder}/embedded.c)
set_source_files_properties(${cuda_folder}/embedded.c PROPERTIES COMPILE_OPTIONS -Wa,-I${cuda_folder}
    OBJECT_DEPENDS ${cuda_folder}/cuda.o)
