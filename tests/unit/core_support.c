/* Files, archives, processes and small text helpers. */
#include "core/support/archive.h"
#include "core/support/process.h"
#include "core/support/spelling.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

typedef struct {
    Diagnostics *diagnostics;
    Arena *arena;
    const char *folder, *path;
} Fixture;

static int set_up(void **state) {
    Arena *arena = arena_create();
    Fixture *fixture = *state = ARENA_NEW(arena, Fixture, 1);
    fixture->arena = arena;
    fixture->diagnostics = diagnostics_create(arena);
    fixture->folder = folder_create_scratch(fixture->diagnostics, folder_temporary());
    fixture->path = text_format(arena, "%s/file", fixture->folder);
    return 0;
}

static int tear_down(void **state) {
    arena_destroy(((Fixture *)*state)->arena);
    return 0;
}

static Bytes bytes_of(const char *string) {
    return (Bytes){string, strlen(string)};
}

static void an_equal_file_is_left_alone(void **state) {
    Fixture *fixture = *state;
    file_write(fixture->diagnostics, fixture->path, bytes_of("one"));
    Hash first = file_stamp(fixture->path).hash;
    file_write(fixture->diagnostics, fixture->path, bytes_of("one"));
    assert_true(hash_equal(first, file_stamp(fixture->path).hash));
    file_write(fixture->diagnostics, fixture->path, bytes_of("two"));
    assert_false(hash_equal(first, file_stamp(fixture->path).hash));
    assert_string_equal(file_read(fixture->diagnostics, fixture->path).data, "two");
    assert_int_equal(folder_list(fixture->arena, fixture->folder).count, 1);
}

static void an_abandoned_output_leaves_nothing(void **state) {
    Fixture *fixture = *state;
    Diagnostics *inner = diagnostics_create(arena_create());
    output_write(output_open(inner, fixture->path), "half", 4);
    arena_destroy(inner->arena);
    assert_int_equal(folder_list(fixture->arena, fixture->folder).count, 0);
}

static bool holds(const Fixture *fixture, Bytes bytes) {
    Piece piece = {.data = bytes.data, .size = bytes.size};
    return file_holds(fixture->diagnostics, fixture->path, &(Pieces){&piece, 1, 1});
}

/* As in two containers that share a folder, both writers have one process number. */
static void two_outputs_to_one_path_do_not_mix(void **state) {
    Fixture *fixture = *state;
    Output *first = output_open(fixture->diagnostics, fixture->path);
    output_write(first, "the first", 9);
    file_write(fixture->diagnostics, fixture->path, bytes_of("second"));
    assert_true(holds(fixture, bytes_of("second")));
    output_commit(first);
    assert_true(holds(fixture, bytes_of("the first")));
}

static void pieces_come_from_memory_files_and_zeros(void **state) {
    Fixture *fixture = *state;
    file_write(fixture->diagnostics, fixture->path, bytes_of("0123456789"));
    Piece pieces[] = {{.data = "ab", .size = 2}, {.size = 2}, {.path = fixture->path, .offset = 7, .size = 3}};
    file_write_pieces(fixture->diagnostics, fixture->path, &(Pieces){.items = pieces, .count = COUNT_OF(pieces)});
    assert_true(holds(fixture, (Bytes){"ab\0\0"
                                       "789",
                                       7}));
    Hash digest, parsed;
    assert_true(file_digest(fixture->path, &digest));
    assert_true(hash_parse(hash_digits(digest).text, &parsed));
    assert_true(hash_equal(parsed, hash_bytes("ab\0\0"
                                              "789",
                                              7)));
}

static void read_archive(void *state) {
    Fixture *fixture = state;
    archive_read(fixture->diagnostics, fixture->path);
}

static void an_archive_reads_back_unless_it_is_cut(void **state) {
    Fixture *fixture = *state;
    Member written[] = {member_of(fixture->arena, "a name longer than sixteen", bytes_of("odd")),
                        member_of(fixture->arena, "empty", bytes_of("")),
                        member_of(fixture->arena, "b", bytes_of("even"))};
    LIST_PUSH(fixture->arena, &written[2].symbols, "symbol");
    archive_write(fixture->diagnostics, fixture->path, &(Members){.items = written, .count = COUNT_OF(written)});
    Members members = archive_read(fixture->diagnostics, fixture->path);
    assert_int_equal(members.count, COUNT_OF(written));
    for (size_t i = 0; i < members.count; i++) {
        assert_string_equal(members.items[i].name, written[i].name);
        Bytes bytes = member_bytes(&members.items[i]);
        assert_string_equal(arena_copy(fixture->arena, bytes.data, bytes.size), member_bytes(&written[i]).data);
    }
    Bytes whole = file_read(fixture->diagnostics, fixture->path);
    file_write(fixture->diagnostics, fixture->path, (Bytes){whole.data, whole.size - 1});
    assert_false(diagnostics_protect(fixture->diagnostics, read_archive, fixture));
}

static void a_process_gets_its_folder_setting_and_words(void **state) {
    Fixture *fixture = *state;
    Text printed = {.arena = fixture->arena};
    const char *words[] = {"sh", "-c", "pwd -P; echo \"$A\" >&2; printf %s \"$0\"; exit 3", "$not 'expanded'", NULL};
    assert_int_equal(process_run(fixture->diagnostics, &(Process){words, fixture->folder, .setting = "A=b"}, &printed),
                     3);
    assert_string_equal(printed.data, text_format(fixture->arena, "%s\nb\n$not 'expanded'\n", fixture->folder));
    assert_null(process_find(fixture->arena, "no such program"));
}

static const char *suggested(const char *wanted) {
    Suggestion suggestion = {.wanted = wanted};
    const char *candidates[] = {"add", "matmul", "maximum", "x"};
    for (size_t i = 0; i < COUNT_OF(candidates); i++)
        suggestion_consider(&suggestion, candidates[i]);
    return suggestion.best;
}

static void only_near_names_are_suggested(void **state) {
    (void)state;
    assert_string_equal(suggested("matmlu"), "matmul");
    assert_string_equal(suggested("maximun"), "maximum");
    assert_string_equal(suggested("dad"), "add");
    assert_null(suggested("softmax"));
    assert_null(suggested("y"));
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(an_equal_file_is_left_alone),
        TEST(an_abandoned_output_leaves_nothing),
        TEST(two_outputs_to_one_path_do_not_mix),
        TEST(pieces_come_from_memory_files_and_zeros),
        TEST(an_archive_reads_back_unless_it_is_cut),
        TEST(a_process_gets_its_folder_setting_and_words),
        TEST(only_near_names_are_suggested),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
