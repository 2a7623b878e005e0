/* The runtime's reading of CPU quotas, on files that stand in for /proc and /sys. */
#include "core/support/file.h"
#include "targets/runtime/systems/cgroups.c" // NOLINT(bugprone-suspicious-include): the runtime is in no library

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

enum { PROCESSORS = 64 };

typedef struct {
    const char *path, *text;
} File;

typedef struct {
    long expected;
    const char *groups;
    File files[3]; /* Below /sys/fs/cgroup. */
} Case;

static const Case CASES[] = {
    {PROCESSORS, NULL, {{"cpu.max", "100000 100000\n"}}},
    {PROCESSORS, "0::/\n", {{"cpu.max", "max 100000\n"}}},
    {PROCESSORS, "0::/\n", {{"cpu.max", "9900000 100000\n"}}},
    {PROCESSORS, "0::/\n", {{"cpu.max", "100000 0\n"}}},
    {PROCESSORS, "nonsense\n:\n0::/a\n", {{"a/cpu.max", ""}}},
    {2, "0::/\n", {{"cpu.max", "200000 100000\n"}}},
    {1, "0::/\n", {{"cpu.max", "1000 100000\n"}}},
    {2, "0::/\n", {{"cpu.max", "240000 100000\n"}}},
    {3, "0::/", {{"cpu.max", "250000 100000"}}},

    /* The tightest ancestor counts. A container may see its own group as the root, under the host's name for it. */
    {3, "0::/a/b:c\n", {{"a/b:c/cpu.max", "800000 100000\n"}, {"a/cpu.max", "150000 50000\n"}}},
    {4, "0::/a/b\n", {{"a/b/cpu.max", "400000 100000\n"}, {"a/other/cpu.max", "100000 100000\n"}}},
    {5, "0::/not/mounted\n", {{"cpu.max", "500000 100000\n"}}},

    /* Version 1 */
    {6, "4:cpu,cpuacct:/a\n", {{"cpu/a/cpu.cfs_quota_us", "600000\n"}, {"cpu/a/cpu.cfs_period_us", "100000\n"}}},
    {6, "4:cpuacct,cpu:/a\n", {{"cpu/a/cpu.cfs_quota_us", "600000\n"}, {"cpu/a/cpu.cfs_period_us", "100000\n"}}},
    {6, "5:memory:/b\n4:cpu:/a\n0::/\n", {{"cpu/cpu.cfs_quota_us", "6000\n"}, {"cpu/cpu.cfs_period_us", "1000\n"}}},
    {PROCESSORS, "4:cpu:/\n", {{"cpu/cpu.cfs_quota_us", "-1\n"}, {"cpu/cpu.cfs_period_us", "100000\n"}}},
    {PROCESSORS, "4:cpuset:/a\n", {{"cpu/a/cpu.cfs_quota_us", "1000\n"}, {"cpu/a/cpu.cfs_period_us", "1000\n"}}},
};

static void put_file(Diagnostics *diagnostics, const char *folder, File file) {
    const char *path = path_join(diagnostics->arena, folder, file.path);
    assert_true(folder_create(path_folder(diagnostics->arena, path)));
    file_write(diagnostics, path, (Bytes){file.text, strlen(file.text)});
}

static long limit_in(const Case *setting) {
    Arena *arena = arena_create();
    Diagnostics *diagnostics = diagnostics_create(arena);
    const char *root = folder_create_scratch(diagnostics, folder_temporary());
    if (setting->groups)
        put_file(diagnostics, root, (File){"proc/self/cgroup", setting->groups});
    for (const File *file = setting->files; file->path; file++)
        put_file(diagnostics, path_join(arena, root, "sys/fs/cgroup"), *file);
    long limit = tenon_limit_by_quota(PROCESSORS, root);
    arena_destroy(arena);
    return limit;
}

static void quotas_limit_the_threads(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        if (limit_in(&CASES[i]) != CASES[i].expected)
            fail_msg("case %zu gives %ld", i, limit_in(&CASES[i]));
}

static void a_long_list_is_read_to_its_end(void **state) {
    (void)state;
    Text groups = {.arena = arena_create()};
    for (int i = 40; i > 0; i--)
        text_print(&groups, "%d:name=other:/%0200d\n", i, i);
    text_append(&groups, "0::/\n");
    assert_int_equal(limit_in(&(Case){.groups = text_string(&groups), .files = {{"cpu.max", "2000 1000\n"}}}), 2);
    arena_destroy(groups.arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quotas_limit_the_threads),
        cmocka_unit_test(a_long_list_is_read_to_its_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
