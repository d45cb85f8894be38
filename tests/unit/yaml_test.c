/* Tests the YAML parser: the forms that it accepts, its errors, and its limits. */
#include "common/base/bytes.h"
#include "common/config/yaml.h"
#include "tests/support/main.h"

#include <stdio.h>

/* A span for a string literal, which may contain NULs. */
#define TEXT(literal)                \
    {                                \
        literal, sizeof(literal) - 1 \
    }

static struct span span_of(const char *text)
{
    return (struct span){text, strlen(text)};
}

static struct yaml parse(struct span text)
{
    struct yaml yaml;
    struct error err;
    ck_assert_msg(yaml_parse(&yaml, "f", text, &err), "%s", err.message);
    return yaml;
}

static void assert_refused(struct span text, const char *message)
{
    struct yaml yaml;
    struct error err;
    ck_assert(!yaml_parse(&yaml, "f", text, &err));
    ck_assert_int_eq(err.status, TREADLE_INVALID);
    ck_assert_msg(strstr(err.message, message), "%s", err.message);
}

PRINTF_LIKE(2) static void append(struct bytes *text, const char *format, ...)
{
    char line[128];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (!bytes_append(text, line, (size_t)length))
        ck_abort();
}

/* One document, written in several encodings and styles. */
static const struct span spellings[] = {
    TEXT("a: 010\nb: [x]\n"),
    TEXT("\xef\xbb\xbf"
         "a: 010\r\nb:\r\n- x"),
    TEXT("\xff\xfe"
         "a\0:\0 \0"
         "0\0"
         "1\0"
         "0\0\n\0b\0:\0 \0[\0x\0]\0"),
    TEXT("{\n\t\"a\":\"010\",\n\t\"b\":[\"x\"]\n}"),
    TEXT("%YAML 1.1\n---\na: !!str 010\nb: [x]\n...\n"),
    TEXT("---\n---\na: 010\nb: [x]\n---\n# nothing\n"),
    TEXT("<<: {a: 010, b: y}\nb: [x]\n"),
};

START_TEST(reads_every_spelling)
{
    struct yaml yaml = parse(spellings[_i]);
    ck_assert_uint_eq(yaml.root->map.count, 2);
    ck_assert_str_eq(yaml_get(yaml.root, "a")->text, "010");
    ck_assert_uint_eq(yaml_get(yaml.root, "b")->list.count, 1);
    ck_assert_str_eq(yaml_get(yaml.root, "b")->list.items[0]->text, "x");
    ck_assert_ptr_null(yaml_get(yaml.root, "c"));
    yaml_destroy(&yaml);
}
END_TEST

START_TEST(tells_null_from_text)
{
    struct yaml yaml = parse(span_of("- \n- ~\n- null\n- 'null'\n- ''\n- !!str null\n"));
    ck_assert_uint_eq(yaml.root->list.count, 6);
    for (size_t i = 0; i < 6; i++)
        ck_assert_int_eq(yaml.root->list.items[i]->kind, i < 3 ? YAML_NULL : YAML_SCALAR);
    yaml_destroy(&yaml);

    yaml = parse((struct span){0});
    ck_assert_int_eq(yaml.root->kind, YAML_NULL);
    yaml = parse(span_of("# only a comment\n"));
    ck_assert_int_eq(yaml.root->kind, YAML_NULL);
    yaml_destroy(&yaml);
}
END_TEST

START_TEST(prefers_own_keys_and_then_earlier_merges)
{
    struct yaml yaml = parse(span_of("old: &p {a: 0}\n"
                                     "p: &p {a: 1, b: 1}\n"
                                     "q: &q {a: 2, b: 2, c: 2}\n"
                                     "r: {<<: [*p, *q], a: 3}\n"
                                     "s: {'<<': *q}\n"));
    const struct yaml_node *r = yaml_get(yaml.root, "r");
    ck_assert_uint_eq(r->map.count, 3);
    ck_assert_str_eq(yaml_get(r, "a")->text, "3");
    ck_assert_str_eq(yaml_get(r, "b")->text, "1");
    ck_assert_str_eq(yaml_get(r, "c")->text, "2");
    ck_assert_ptr_eq(yaml_get(yaml_get(yaml.root, "s"), "<<"), yaml_get(yaml.root, "q"));
    yaml_destroy(&yaml);
}
END_TEST

static const struct {
    struct span text;
    const char *message;
} mistakes[] = {
    {TEXT("a: 1\nb: 2\na: 3\n"), "f:3:1: duplicate key 'a', first on line 1"},
    {TEXT("&k a: 1\n*k : 2\n"), "f:2:1: duplicate key 'a'"},
    {TEXT("a: \"x\\0y\"\n"), "f:1:4: text cannot contain a NUL"},
    {TEXT("a: 1\nb: x\0y\n"), "f:2:5: control characters"},
    {TEXT("a: 1\n# \xc3\xa9\xff\n"), "f:2:4: invalid leading UTF-8"},
    {TEXT("a: 1\n---\nb: 2\n"), "f:2:1: a second document"},
    {TEXT("&a [*a]"), "f:1:5: this alias is inside its own anchor"},
    {TEXT("a: *b"), "f:1:4: this alias has no anchor"},
    {TEXT("<<: 1"), "f:1:5: '<<' can merge only a map"},
    {TEXT("[a]: 1"), "f:1:1: a key cannot be a list"},
    {TEXT("a: !include b"), "f:1:4: unknown tag"},
    {TEXT("run: ! grep x"), "f:1:6: unknown tag"},
    {TEXT("a:\n\tb: 1\n"), "f:2:1: found a tab"},
    {TEXT("```yaml\na: 1\n```\n"), "f:1:1: found '`'"},
    {TEXT("a: 1\nb:\u00a0x\nc: 3\n"), "note the no-break space at 2:3"},
    {TEXT("a: [1,\n  2"), "(while parsing a flow sequence, from line 1)"},
};

START_TEST(locates_mistakes)
{
    assert_refused(mistakes[_i].text, mistakes[_i].message);
}
END_TEST

START_TEST(bounds_depth)
{
    struct bytes text = {0};
    append(&text, "- &deep ");
    for (int i = 0; i < 2 * (YAML_MAX_DEPTH - 1); i++)
        append(&text, "%c", i < YAML_MAX_DEPTH - 1 ? '[' : ']');
    append(&text, "\n- *deep\n");
    struct yaml yaml = parse(bytes_span(&text));
    yaml_destroy(&yaml);
    append(&text, "- [*deep]\n");
    assert_refused(bytes_span(&text), "f:3:4: nested more than 64 deep");

    bytes_clear(&text);
    for (int i = 0; i < 100000; i++)
        append(&text, "[");
    assert_refused(bytes_span(&text), "f:1:65: nested more than 64 deep");
    bytes_free(&text);
}
END_TEST

/* The length of the one scalar that the aliases multiply decides which limit is reached first. */
static const struct {
    int scalar_length;
    const char *message;
} expansions[] = {{1, "more than 8000000 values"}, {100, "more than 256 MiB"}};

START_TEST(bounds_expansion)
{
    struct bytes text = {0};
    append(&text, "- &a0 %0*d\n", expansions[_i].scalar_length, 0);
    for (int i = 0; i < 40; i++)
        append(&text, "- &a%d [*a%d, *a%d]\n", i + 1, i, i);
    assert_refused(bytes_span(&text), expansions[_i].message);
    bytes_free(&text);
}
END_TEST

/* Anything quadratic in keys or anchors would run past the time limit. */
START_TEST(reads_large_files)
{
    struct bytes text = {0};
    append(&text, "t0: &t0 {retries: 2}\n");
    for (int i = 1; i < 100000; i++)
        append(&text, "t%d: &t%d {<<: *t0, run: job %d}\n", i, i, i);
    struct yaml yaml = parse(bytes_span(&text));
    const struct yaml_node *last = yaml_get(yaml.root, "t99999");
    ck_assert_uint_eq(last->line, 100000);
    ck_assert_str_eq(yaml_get(last, "run")->text, "job 99999");
    ck_assert_str_eq(yaml_get(last, "retries")->text, "2");
    yaml_destroy(&yaml);
    bytes_free(&text);
}
END_TEST

START_TEST(explains_unknown_keys_and_wrong_kinds)
{
    const char *const names[] = {"run", "name", "retries", "timeout"};
    struct yaml yaml = parse(span_of("task:\n  retry: [1]\n"));
    const struct yaml_pair *pair = yaml_get(yaml.root, "task")->map.items;
    struct error err;
    yaml_set_unknown_key(&yaml, pair->key, names, COUNT_OF(names), &err);
    ck_assert_str_eq(err.message, "f:2:3: unknown key 'retry'; the nearest valid one is 'retries'");
    ck_assert(!yaml_expect(&yaml, pair->value, YAML_SCALAR, &err));
    ck_assert_str_eq(err.message, "f:2:10: expected a single value, found a list");
    yaml_destroy(&yaml);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = tcase_create("yaml");
    tcase_set_timeout(tests, 30);
    tcase_add_loop_test(tests, reads_every_spelling, 0, COUNT_OF(spellings));
    tcase_add_test(tests, tells_null_from_text);
    tcase_add_test(tests, prefers_own_keys_and_then_earlier_merges);
    tcase_add_loop_test(tests, locates_mistakes, 0, COUNT_OF(mistakes));
    tcase_add_test(tests, bounds_depth);
    tcase_add_loop_test(tests, bounds_expansion, 0, COUNT_OF(expansions));
    tcase_add_test(tests, reads_large_files);
    tcase_add_test(tests, explains_unknown_keys_and_wrong_kinds);

    Suite *suite = suite_create("yaml");
    suite_add_tcase(suite, tests);
    return suite;
}
