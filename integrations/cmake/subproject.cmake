# Tenon inside another project, by FetchContent or add_subdirectory: it is built on demand, and nothing is installed.

set(TENON_EXECUTABLE "" CACHE FILEPATH "A `tenon` for the build machine, to use in place of building one")
set_directory_properties(PROPERTIES EXCLUDE_FROM_ALL TRUE)

if(TENON_EXECUTABLE)
    add_executable(Tenon::tenon IMPORTED GLOBAL)
    set_property(TARGET Tenon::tenon PROPERTY IMPORTED_LOCATION "${TENON_EXECUTABLE}")
elseif(CMAKE_CROSSCOMPILING)
    message(FATAL_ERROR "A cross build needs a `tenon` that runs on the build machine. Build one, and pass "
        "-DTENON_EXECUTABLE=PATH.")
else()
    # It is a tool here, so it is optimized whatever the project's build type.
    target_compile_options(tenon_options INTERFACE -O2)
    add_executable(Tenon::tenon ALIAS tenon)
endif()
include("${CMAKE_CURRENT_LIST_DIR}/TenonFunctions.cmake")
