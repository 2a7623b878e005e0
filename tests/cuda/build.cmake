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
target_include_directories(stand_in_driver PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(stand_in_driver SYSTEM PRIVATE ${TENON_CUDA_INCLUDES})
target_compile_definitions(stand_in_driver PRIVATE _GNU_SOURCE)
target_link_libraries(stand_in_driver PRIVATE xxhash m)

# Python loads it, so it is never sanitized.
target_compile_options(stand_in_driver PRIVATE -O2 -frounding-math -fno-math-errno
    "$<FILTER:$<TARGET_PROPERTY:tenon_options,INTERFACE_COMPILE_OPTIONS>,EXCLUDE,sanitize>")
