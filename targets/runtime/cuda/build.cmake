# The accelerator is embedded as the runtime is, but apart, so that only CUDA libraries carry it. It needs no toolkit.
set(cuda_parts ../../core/host/abi.h ../../core/host/steps.h types.h manifest.h accelerator.h launch.h
    cuda/cuda.h cuda/driver.c cuda/captures.c cuda/chunks.c cuda/graphs.c cuda/gpus.c cuda/session.c)
list(TRANSFORM cuda_parts PREPEND ${PROJECT_SOURCE_DIR}/targets/runtime/)
set(cuda_folder ${runtime_folder}/cuda)

add_custom_command(OUTPUT ${cuda_folder}/embedded.c ${cuda_folder}/cuda.c ${cuda_folder}/cuda.o
    COMMAND ${CMAKE_COMMAND} "-DPARTS=${cuda_parts}" -DFOLDER=${cuda_folder} -P ${CMAKE_CURRENT_LIST_DIR}/join.cmake
    COMMAND ${CMAKE_C_COMPILER} ${runtime_options} -c ${cuda_folder}/cuda.c -o ${cuda_folder}/cuda.o
    DEPENDS ${cuda_parts} ${CMAKE_CURRENT_LIST_DIR}/join.cmake ${CMAKE_CURRENT_LIST_DIR}/../parts.cmake
    COMMENT "Compiling the CUDA runtime"
    VERBATIM)
target_sources(tenon_targets PRIVATE ${cuda_folder}/embedded.c)
set_source_files_properties(${cuda_folder}/embedded.c PROPERTIES COMPILE_OPTIONS -Wa,-I${cuda_folder}
    OBJECT_DEPENDS ${cuda_folder}/cuda.o)
