/* A build ignores how its rehearsal ends, so only this notices if the kernel stops compiling. */
#include "targets/target.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

static void rehearsal_compiles(void **state) {
    (void)state;
    assert_true(target_rehearse());
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(rehearsal_compiles)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
