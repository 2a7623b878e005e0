# A stand-in for NVIDIA's driver, which interprets PTX. It is written against the toolkit's own cuda.h.
find_program(TENON_PTXAS ptxas HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
get_filename_component(cuda_programs "${TENON_PTXAS}" DIRECTORY)
find_path(TENON_CUDA_INCLUDES cuda.h HINTS ${cuda_programs}/../include)
if(NOT TENON_PTXAS OR NOT TENON_CUDA_INCLUDES)
    message(STATUS "No CUDA Toolkit was found, so the CUDA tests will be skipped")
    return()
endif()

file(GLOB stand_in_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/driver/*.c)
add_library(stand_in_driver SHARED ${stand_in_sources})
foreach(part arena list map text)
    target_sources(stand_in_driver PRIVATE ${PROJECT_SOURCE_DIR}/core/support/${part}.c)
endforeach()
set_target_properties(stand_in_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 C_VISIBILITY_PRESET hidden
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/cuda)
target_include_directories(stand_in_driver SYSTEM PUBLIC ${TENON_CUDA_INCLUDES})
target_compile_options(stand_in_driver PRIVATE -O2 -frounding-math -fno-math-errno)
target_link_libraries(stand_in_driver PRIVATE tenon_options xxhash m)
