# Every weight passes through these loops, which GCC vectorizes only at this level, and only if they need
# not keep the order of traps or set errno. Neither option changes a value.
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/evaluator/evaluate.c ${CMAKE_CURRENT_LIST_DIR}/evaluator/copy.c
    ${CMAKE_CURRENT_LIST_DIR}/evaluator/lanes.c PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math;-fno-math-errno")
