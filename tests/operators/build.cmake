# The list in docs/operators.md is written from the operator table: `ninja operator-manual` brings it up to date.
add_executable(operator_list ${CMAKE_CURRENT_LIST_DIR}/list.c)
target_link_libraries(operator_list PRIVATE tenon_core)
add_test(NAME manual/operators COMMAND operator_list --check ${PROJECT_SOURCE_DIR}/docs/operators.md)
add_custom_target(operator-manual COMMAND operator_list --write ${PROJECT_SOURCE_DIR}/docs/operators.md)
