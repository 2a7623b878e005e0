# Every weight passes through these loops, which GCC vectorizes only at this level.
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/evaluate.c ${CMAKE_CURRENT_LIST_DIR}/evaluate_copy.c
    ${CMAKE_CURRENT_LIST_DIR}/evaluate_lanes.c PROPERTIES COMPILE_OPTIONS -O3)
