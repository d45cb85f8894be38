/* Tests of how long an executor keeps a function that its worker has told it to forget. */
#include "proto/codec/code.h"
#include "tests/support/main.h"
#include "worker/executor/runtime/function_table.h"

static struct function_table table;
static const struct span CLOSURE = {"a closure", 9};

/* Defines the functions 1 and 2 in one piece of code, and returns that. */
static const struct code *define_two_functions(void)
{
    struct span contents = {"code", 4};
    struct code_hash hash = code_hash_of(contents);
    struct msg_code piece = {
        .hash = code_hash_span(&hash), .size = contents.size, .piece = contents};
    struct error err;
    function_table_init(&table);
    ck_assert(function_table_add_code(&table, &piece, &err));
    for (uint64_t id = 1; id <= 2; id++) {
        struct msg_function function = {.id = id,
                                        .name = "f",
                                        .hash = piece.hash,
                                        .language = "python",
                                        .interpreter = "",
                                        .import_path = "",
                                        .closure = CLOSURE};
        ck_assert(function_table_add(&table, &function, &err));
    }
    return function_table_get(&table, 1)->definition.code;
}

/* A function is a user of its code until it is freed, which is how these tests see that. */
START_TEST(a_running_function_outlasts_its_removal)
{
    const struct code *code = define_two_functions();
    size_t users = code->users;
    struct defined_function *running = function_table_get(&table, 1);
    function_table_hold(&table, running);
    function_table_remove(&table, 1);
    ck_assert_ptr_null(function_table_get(&table, 1));
    ck_assert_uint_eq(code->users, users);
    ck_assert(span_equal(running->definition.message.closure, CLOSURE));

    function_table_release(&table);
    ck_assert_uint_eq(code->users, users - 1);
}
END_TEST

START_TEST(another_function_is_freed_at_once)
{
    const struct code *code = define_two_functions();
    size_t users = code->users;
    function_table_hold(&table, function_table_get(&table, 1));
    function_table_remove(&table, 2);
    ck_assert_uint_eq(code->users, users - 1);

    function_table_release(&table);
    ck_assert_ptr_nonnull(function_table_get(&table, 1));
    ck_assert_uint_eq(code->users, users - 1);
}
END_TEST

Suite *test_suite(void)
{
    return suite_of("function_table", TESTS(a_running_function_outlasts_its_removal,
                                            another_function_is_freed_at_once));
}
