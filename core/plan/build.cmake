# Every weight passes through these loops, which GCC vectorizes only at this level.
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/learned.c PROPERTIES COMPILE_OPTIONS -O3)
