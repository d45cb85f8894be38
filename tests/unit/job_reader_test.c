/*
 * Tests the reading of job files, with no cluster. Most tests print the job that a file becomes as
 * text, and compare that. The rest check that each mistake is refused, and that its error says
 * where.
 */
#include "client/jobs/job_file.h"
#include "client/jobs/job_from_command.h"
#include "client/jobs/plan/job.h"
#include "common/base/must.h"
#include "proto/codec/definition.h"
#include "tests/support/main.h"

#include <limits.h>
#include <msgpack.h>
#include <stdio.h>
#include <treadle/treadle.h>
#include <unistd.h>

/* How the argv of a command that is given as one string starts, as printed. */
#define BASH "</bin/bash> <--norc> <-e> <-o> <pipefail> <-c>"

static struct error err;

/* ---- A job as text: a line for each stage, and an indented one for each step ---- */

/* Prints the prefix and the numbers, or nothing if there are none. */
static void print_numbers(FILE *out, const char *prefix, struct numbers numbers)
{
    for (size_t i = 0; i < numbers.count; i++)
        fprintf(out, "%s%lu", i > 0 ? "," : prefix, numbers.items[i]);
}

static void print_texts(FILE *out, struct texts texts)
{
    for (size_t i = 0; i < texts.count; i++)
        fprintf(out, " <%s>", texts.items[i]);
}

static bool print_command(void *out, const struct message *message, struct error *unused)
{
    (void)unused;
    print_texts(out, message->command.argv);
    print_texts(out, message->command.variables);
    if (*message->command.stdout_path)
        fprintf(out, " >%s", message->command.stdout_path);
    if (*message->command.stderr_path)
        fprintf(out, " 2>%s", message->command.stderr_path);
    return true;
}

static void print_command_args(FILE *out, struct span args)
{
    struct decoder decoder = {0};
    ck_assert(message_each(&decoder, args, print_command, out, &err));
    decoder_free(&decoder);
}

/* Also asserts that the arguments are exactly one msgpack value, if there are any. */
static void print_call_args(FILE *out, struct span args)
{
    if (args.size == 0)
        return;
    msgpack_unpacked map = {0};
    size_t end = 0;
    ck_assert_int_eq(msgpack_unpack_next(&map, args.data, args.size, &end), MSGPACK_UNPACK_SUCCESS);
    ck_assert_uint_eq(end, args.size);
    fputc(' ', out);
    msgpack_object_print(out, map.data);
    msgpack_unpacked_destroy(&map);
}

/* Prints the arguments as the task gets them: those of the stage, and then those of the step. */
static void print_step(FILE *out, const struct job *job, const struct msg_stage *stage,
                       const struct msg_step *step)
{
    struct bytes args = {0};
    must(bytes_append(&args, stage->args.data, stage->args.size));
    must(bytes_append(&args, step->args.data, step->args.size));
    fprintf(out, " [%s]", step->label);
    print_numbers(out, " reads ", step->inputs);
    if (is_command(&job->functions.items[stage->function].message))
        print_command_args(out, bytes_span(&args));
    else
        print_call_args(out, bytes_span(&args));
    fputc('\n', out);
    bytes_free(&args);
}

/* Returns the job as text, which lasts until the next call. */
static const char *print_and_destroy(struct job *job)
{
    static char text[8192];
    ck_assert_msg(job, "%s", err.message);
    FILE *out = fmemopen(text, sizeof text, "w");
    struct decoder decoder = {0};
    struct span rest = bytes_span(&job->steps);
    vec_each(stage, &job->stages) {
        fputs(stage->message.name, out);
        print_numbers(out, " after ", stage->message.after);
        fputc('\n', out);
        while (job->steps.size - rest.size < stage->steps_end) {
            struct message message;
            ck_assert(message_decode(&decoder, &rest, &message, &err));
            ck_assert_int_eq(message.type, MSG_step);
            print_step(out, job, &stage->message, &message.step);
        }
    }
    decoder_free(&decoder);
    fclose(out);
    job_destroy(job);
    return text;
}

/* ---- Helpers ---- */

static struct job *try_parse(const char *text)
{
    return job_file_parse("jobs/j.yaml", (struct span){text, strlen(text)}, &err);
}

static struct job *parse(const char *text)
{
    struct job *job = try_parse(text);
    ck_assert_msg(job, "%s", err.message);
    return job;
}

#define assert_plan(text, plan) ck_assert_str_eq(print_and_destroy(parse(text)), plan)

static void assert_refused(const char *text, const char *expected_error)
{
    ck_assert_msg(!try_parse(text), "this was accepted: %.200s", text);
    assert_contains(err.message, expected_error);
}

/* The file is one line with one task, whose `keys` start at column 10. */
static void assert_task_refused(const char *keys, const char *expected_error)
{
    char *text = must_format("tasks: [{%s}]", keys);
    assert_refused(text, expected_error);
    free(text);
}

/* Makes the tests' plugin available as p.so, in the test's own folder. */
static void link_plugin(void)
{
    char program[PATH_MAX];
    ck_assert_ptr_nonnull(realpath("/proc/self/exe", program));
    *strrchr(program, '/') = '\0';
    char *plugin = must_format("%s/plugin.so", program);
    ck_assert_int_eq(symlink(plugin, "p.so"), 0);
    free(plugin);
}

/* ---- Commands ---- */

START_TEST(tasks_come_after_their_dependencies)
{
    assert_plan("tasks:\n"
                "- {name: c, run: [echo, 1.50, null, ''], after: [b, a, b]}\n"
                "- {name: b, run: 'true', after: a}\n"
                "- {name: a, run: x | y}\n"
                "- run: true\n",
                "a\n [] " BASH " <x | y>\n"
                "b after 0\n [] " BASH " <true>\n"
                "c after 0,1\n [] <echo> <1.50> <null> <>\n"
                "task-4\n [] " BASH " <true>\n");
}
END_TEST

START_TEST(a_sweep_is_a_product_of_values_as_typed)
{
    assert_plan("tasks: [{name: t, run: [$v], for_each: {v: [1e-3, no, '$(x); y'], i: 09..10}}]",
                "t\n"
                " [v=1e-3,i=09] <$v> <v=1e-3> <i=09>\n [v=1e-3,i=10] <$v> <v=1e-3> <i=10>\n"
                " [v=no,i=09] <$v> <v=no> <i=09>\n [v=no,i=10] <$v> <v=no> <i=10>\n"
                " [v=$(x); y,i=09] <$v> <v=$(x); y> <i=09>\n"
                " [v=$(x); y,i=10] <$v> <v=$(x); y> <i=10>\n");
    assert_plan("tasks: [{name: t, run: [x], for_each: {i: 4..-5..4}}]",
                "t\n [i=4] <x> <i=4>\n [i=0] <x> <i=0>\n [i=-4] <x> <i=-4>\n");
}
END_TEST

START_TEST(a_long_label_is_cut_and_numbered)
{
    char *text = must_format("tasks: [{run: [x], for_each: {v: [%0300d], i: 1..2}}]", 0);
    const char *plan = print_and_destroy(parse(text));
    assert_contains(plan, "000...#2]");
    ck_assert_int_le(strchr(plan, ']') - strchr(plan, '[') - 1, STEP_NAME_LIMIT);
    free(text);
}
END_TEST

START_TEST(paths_take_variables)
{
    setenv("HOME", "/h", true);
    assert_plan("tasks: [{name: t, run: [x], for_each: {a: [$b]}, env: {b: c},"
                " stdout: '~/${a}_$b$$', stderr: '/h/x/../${a}_c$$'}]",
                "t\n [a=$b] <x> <b=c> <a=$b> >/h/$b_c$ 2>/h/$b_c$\n");
    job_destroy(parse("tasks: [{run: x, for_each: {i: 1..2}, stdout: /dev/null}]"));
}
END_TEST

START_TEST(defaults_fill_what_a_task_leaves_out)
{
    struct job *job =
        parse("defaults: {retries: 2, timeout: 1m, gpus: 1, env: {A: 1, B: 2}}\n"
              "tasks:\n"
              "- {name: a, run: [x], Runs-Once: Yes, priority: -1}\n"
              "- {name: b, run: [x], timeout: , retries: 0, share: 50%, env: {B: 3}}");
    const struct msg_stage *a = &job->stages.items[0].message;
    const struct msg_stage *b = &job->stages.items[1].message;
    ck_assert_str_eq(job->name, "j");
    ck_assert(a->retries == 2 && a->time_limit == 60 * SECOND && a->runs_once);
    ck_assert_uint_eq(a->priority, UINT32_MAX);
    ck_assert(b->retries == 0 && b->time_limit == 0 && !b->runs_once);
    ck_assert_str_eq(print_and_destroy(job),
                     "a\n [] <x> <A=1> <B=2>\nb\n [] <x> <A=1> <B=2> <B=3>\n");
}
END_TEST

static void assert_needs(const char *keys, struct msg_needs expected)
{
    char *text = must_format("tasks: [{run: x, %s}]", keys);
    struct job *job = parse(text);
    struct bytes encoded = {0};
    must(message_encode(&encoded, MSG_needs, &expected));
    ck_assert_msg(span_equal(job->stages.items[0].message.needs, bytes_span(&encoded)), "%s", keys);
    bytes_free(&encoded);
    job_destroy(job);
    free(text);
}

START_TEST(equal_needs_are_equal_bytes)
{
    struct msg_needs quarter = {.device = TREADLE_GPU_WORKER, .share = WHOLE_SHARE / 4};
    assert_needs("gpus: 0.25", quarter);
    assert_needs("gpus: 1/4", quarter);
    assert_needs("gpus: 25%", quarter);
    assert_needs("gpus: 1", (struct msg_needs){.device = TREADLE_GPU_WORKER, .share = WHOLE_SHARE});
    assert_needs("gpus: 4",
                 (struct msg_needs){.device = TREADLE_GPU_WORKER, .share = WHOLE_SHARE, .gpus = 4});
    assert_needs("gpus: 0, share: .5",
                 (struct msg_needs){.device = TREADLE_CPU_WORKER, .share = WHOLE_SHARE / 2});

    struct msg_needs of_host = {.cpus = 8, .host_memory = 16 * GIB};
    assert_needs("cpus: 8, host_memory: 16GiB", of_host);
    assert_needs("CPUs: '8.0', Host-Memory: 16384 M", of_host);

    struct texts sorted = {(const char *[]){"a", "b"}, 2};
    assert_needs("workers: [b, a, b], resources: {b: 2, a: 1}",
                 (struct msg_needs){
                     .workers = sorted, .resources = sorted, .amounts = {(uint64_t[]){1, 2}, 2}});
}
END_TEST

/* The same job as plain YAML, as a Windows editor saves it, as JSON, and with an anchor. */
START_TEST(every_spelling_of_a_file_gives_the_same_job)
{
    static const char *const files[] = {
        "tasks:\n- name: a\n  run: |\n    x\n    y\n  for_each: {i: [1]}\n",
        "\xef\xbb\xbf---\r\ntasks:\r\n- name: a\r\n  run: |\r\n    x\r\n    y\r\n"
        "  for-each:\r\n    i: 1..1\r\n",
        "{\n\t\"tasks\": [{\"for_each\": {\"i\": [1]}, \"run\": \"x\\ny\\n\", \"name\": \"a\", "
        "\"after\": []}]\n}",
        "x-base: &base {run: \"x\\ny\\n\", name: b}\n"
        "tasks: [{<<: *base, name: a, for_each: {i: ['1']}}]",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++)
        assert_plan(files[i], "a\n [i=1] " BASH " <x\ny\n> <i=1>\n");
}
END_TEST

START_TEST(a_command_line_is_a_job)
{
    char *argv[] = {"/usr/bin/[", "a: b", NULL};
    struct job_option options[] = {
        {"for_each", "{i: 1..2}"}, {"stdout", "#$i: x"}, {"retries", "x"}};
    ck_assert_str_eq(
        print_and_destroy(job_from_command(argv, options, 2, &err)),
        "_\n [i=1] </usr/bin/[> <a: b> <i=1> >#1: x\n [i=2] </usr/bin/[> <a: b> <i=2> >#2: x\n");
    ck_assert_ptr_null(job_from_command(argv, options, 3, &err));
    ck_assert_str_eq(err.message, "'x' is not a count; expected a whole number such as 4");
}
END_TEST

/* ---- Calls and kernels ---- */

START_TEST(calls_read_outputs_and_files_and_save_their_outputs)
{
    link_plugin();
    assert_plan(
        "tasks:\n"
        "- {name: end, run: [x], after: b}\n"
        "- {name: b, call: 'p.so:sum', inputs: [a, {task: a, output: 1}], save: o}\n"
        "- {name: a, call: 'p.so:sum', outputs: 2, for_each: {i: [1, x]},\n"
        "   inputs: [{file: same}, {file: in$i}], args: {f: 1.5, s: '2', b: true}}\n",
        "a:load\n"
        " [same] {\"path\"=>\"same\"}\n [in1] {\"path\"=>\"in1\"}\n [inx] {\"path\"=>\"inx\"}\n"
        "a\n"
        " [i=1] reads 0,2 {\"f\"=>1.500000, \"s\"=>\"2\", \"b\"=>1, \"i\"=>1}\n"
        " [i=x] reads 0,4 {\"f\"=>1.500000, \"s\"=>\"2\", \"b\"=>1, \"i\"=>\"x\"}\n"
        "b\n [] reads 6,7,8,9,7,9\n"
        "b:save\n [o] reads 10 {\"path\"=>\"o\"}\n"
        "end after 2,3\n [] <x>\n");
}
END_TEST

START_TEST(a_kernel_gets_its_options_and_its_line_number)
{
    struct job *job = parse("tasks:\n"
                            "- name: k\n"
                            "  kernel: |\n"
                            "    __global__ void k(int *a, int *b, int used) {}\n"
                            "  for_each: {used: [1], unused: [2]}\n"
                            "  outputs: [{}, {size: 1k}]\n"
                            "  block: [8, 4]\n");
    struct span code = job->functions.items[0].code;
    const char *start = "#line 4 \"jobs/j.yaml\"\n__global__";
    ck_assert_ptr_nonnull(memmem(code.data, code.size, start, strlen(start)));
    ck_assert_uint_eq(job->stages.items[0].message.output_count, 2);
    ck_assert_str_eq(print_and_destroy(job),
                     "k\n [used=1,unused=2] {\"@size.1\"=>1024, \"@block.0\"=>8, "
                     "\"@block.1\"=>4, \"used\"=>1}\n");
}
END_TEST

/* ---- Mistakes ---- */

START_TEST(mistakes_in_the_graph_are_located)
{
    assert_refused("", "j.yaml:1:1: a job file needs 'tasks:'");
    assert_refused("task: []", "1:1: unknown key 'task'; the nearest valid one is 'tasks'");
    assert_refused("{\n  // mine\n  \"tasks\": []\n}", "the // on line 2 is no comment");
    assert_refused("tasks: []", "1:8: there are 0 tasks");
    assert_refused("defaults: {run: x}\ntasks: [{}]", "1:17: 'run' cannot have a default");
    assert_refused("tasks:\n- {name: a, run: x}\n- {name: a, run: x}",
                   "3:10: duplicate task name 'a', first on line 2");
    assert_refused("tasks:\n- {name: prepare, run: x}\n- {run: x, after: [prepar]}",
                   "3:20: no task is named 'prepar'; the nearest name is 'prepare'");
    assert_refused("tasks:\n"
                   "- {name: z, run: x, after: a}\n"
                   "- {name: a, run: x, after: b}\n"
                   "- {name: b, run: x, after: a}",
                   "4:28: a cycle, in which each waits for the next: a -> b -> a");
    assert_refused(
        "tasks:\n- {name: a, run: x, stdout: d/o}\n- {name: b, run: x, stderr: ./d//e/../o}",
        "3:29: 'b' and 'a', on line 2, would both write");
}
END_TEST

START_TEST(mistakes_in_a_task_are_located)
{
    static const struct {
        const char *keys, *error;
    } cases[] = {
        {"run: x, retrys: 1", "1:18: unknown key 'retrys'; the nearest valid one is 'retries'"},
        {"run: x, run: y", "1:18: duplicate key 'run'"},
        {"run: x, for_each: {}, for-each: {}", "1:32: 'for_each' is given twice"},
        {"name: a", "1:9: this task has nothing to do"},
        {"run: x, call: y", "both 'run' and 'call'"},
        {"run: x, save: y", "1:24: 'save' is not for 'run' tasks"},
        {"run: []", "the command is empty"},
        {"run: [[x]]", "expected a single value, found a list"},
        {"run: x, name: 'a[1]'", "cannot have brackets"},
        {"run: x, name: \"a\\e\"", "control character"},
        {"run: x, retries: 1001", "1001 is not from 0 to 1000"},
        {"run: x, timeout: soon", "1:27: 'soon' is not a duration"},
        {"run: x, priority: 3000000000", "'priority' is a whole number"},
        {"run: x, gpus: 1.5", "'gpus' is a part of one"},
        {"run: x, gpus: 65", "'gpus' is a part of one"},
        {"run: x, gpus: 1, share: 1", "leave 'share' out"},
        {"run: x, share: 1/0", "'share' is above 0"},
        {"run: x, cpus: 0", "1:24: 'cpus' is a whole number of cores, from 1 to 65536"},
        {"run: x, cpus: 0.5", "'cpus' is a whole number"},
        {"run: x, cpus: 500m", "'cpus' is a whole number"},
        {"run: x, cpus: 65537", "'cpus' is a whole number"},
        {"run: x, cpus: [0, 1]", "'cpus' is a whole number"},
        {"run: x, host_memory: 16", "1:31: 'host_memory' is 16 B, but no task can run in less"},
        {"run: x, host_memory: 50%", "expected a size such as 4GB"},
        {"run: x, host_memory: lots", "'lots' is not a size"},
        {"run: x, memory: 16GB", "for a command's RAM, write 'host_memory'"},
        {"run: x, gpus: 2, workers: a", "fewer workers than its 'gpus'"},
        {"run: x, env: {A=1}", "expected a variable as 'NAME: value'"},
        {"run: x, for_each: [1]", "such as {seed: 1..20}"},
        {"run: x, for_each: {a-b: [1]}", "'a-b' cannot name a variable"},
        {"run: x, for_each: {a: []}", "is empty"},
        {"run: x, for_each: {a: 1-5}", "a range of whole numbers such as 1..20"},
        {"run: x, for_each: {a: 1..5..0}", "a range of whole numbers such as 1..20"},
        {"run: x, for_each: {a: [1..5]}", "write the range 1..5 without a list"},
        {"run: x, for_each: {a: 1..1001, b: 1..1000}",
         "1:44: this sweep takes the job past the limit"},
        {"run: x, for_each: {a: 0..999999999999999999}", "past the limit of 1000000 runs"},
        {"run: x, for_each: {a: 1..2, b: 1..2}, stdout: $a", "would write 1 more than once"},
        {"run: x, for_each: {lr: 1..2}, stdout: $lr_log", "the nearest is ${lr}"},
        {"run: x, stdout: '${'", "a '$' in a path"},
        {"run: x, stdout: logs/", "not the name of a file"},
        {"call: p.so", "such as ./ops.so:scale"},
        {"call: 'q.so:f'", "1:16: cannot open q.so"},
        {"call: '.:f'", "not a regular file"},
        {"call: 'p.so:summ'", "no task function 'summ'; the nearest is 'sum'"},
        {"call: 'p.so:sum', gpus: 2", "only a 'run' task"},
        {"call: 'p.so:sum', memory: 5%", "a size such as 4GB"},
        {"call: 'p.so:sum', inputs: x.bin", "a file is written as {file: x.bin}"},
        {"call: 'p.so:sum', inputs: {output: 1}", "{task: NAME, output: 0}"},
        {"call: 'p.so:sum', outputs: 2, save: x", "a path for each of the 2 outputs"},
        {"call: 'p.so:sum', outputs: 65536, for_each: {a: 1..99}", "limit of 4000000 outputs"},
        {"call: 'p.so:sum', args: {a: 1}, for_each: {a: 1..2}", "'a' is in 'for_each' too"},
        {"call: 'p.so:sum', inputs: a}, {name: a, run: x", "'a' is a command"},
        {"call: 'p.so:sum', inputs: {task: a, output: 1}}, {name: a, call: 'p.so:sum'",
         "1 is not from 0 to 0"},
        {"call: 'p.so:sum', name: a, save: x}, {name: 'a:save', run: x",
         "is taken by the files of 'a'"},
        {"call: 'p.so:sum', inputs: a, for_each: {i: 1..9999}}, {name: a, call: 'p.so:sum', "
         "for_each: {i: 1..9999}",
         "a job's runs 10000000 together"},
        {"kernel: 'int x;'", "1:18: the source defines no __global__ function"},
        {"kernel: '__global__ void k() {}', gpus: 0", "needs a GPU"},
        {"kernel: '__global__ void k(int alpha) {}', args: {alfa: 1}", "the nearest is 'alpha'"},
        {"kernel: '__global__ void k() {}', grid: [1, 1, 1, 1]", "one, two or three dimensions"},
        {"kernel: '__global__ void k() {}', outputs: [4MB]", "{size: 4MB}"},
    };
    link_plugin();
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_task_refused(cases[i].keys, cases[i].error);
}
END_TEST

START_TEST(arguments_have_a_limit)
{
    char *keys = must_format("run: %0*d", ARGS_LIMIT, 0);
    assert_task_refused(keys, "take more than");
    free(keys);
}
END_TEST

/* ---- Large jobs ---- */

/*
 * Returns a job file in which each task comes after the next, and the last after `last_after`. The
 * caller frees it.
 */
static char *make_chain(size_t length, const char *last_after)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    fputs("tasks:\n", out);
    for (size_t i = 1; i < length; i++)
        fprintf(out, "- {name: t%zu, run: x, after: t%zu}\n", i, i + 1);
    fprintf(out, "- {name: t%zu, run: x, after: %s}\n", length, last_after);
    fclose(out);
    return text;
}

START_TEST(a_chain_of_100000_is_read_and_shares_a_function)
{
    char *text = make_chain(100000, "[]");
    struct job *job = parse(text);
    ck_assert_uint_eq(job->stages.count, 100000);
    ck_assert_str_eq(job->stages.items[0].message.name, "t100000");
    ck_assert_uint_eq(job->functions.count, 1);
    job_destroy(job);
    free(text);
}
END_TEST

START_TEST(a_long_cycle_is_shown_in_part)
{
    char *text = make_chain(1000, "t1");
    assert_refused(text, "t7 -> t8 -> (992 more) -> t1");
    free(text);
}
END_TEST

Suite *test_suite(void)
{
    return suite_of(
        "job reader",
        TESTS(tasks_come_after_their_dependencies, a_sweep_is_a_product_of_values_as_typed,
              a_long_label_is_cut_and_numbered, paths_take_variables,
              defaults_fill_what_a_task_leaves_out, equal_needs_are_equal_bytes,
              every_spelling_of_a_file_gives_the_same_job, a_command_line_is_a_job,
              calls_read_outputs_and_files_and_save_their_outputs,
              a_kernel_gets_its_options_and_its_line_number, mistakes_in_the_graph_are_located,
              mistakes_in_a_task_are_located, arguments_have_a_limit,
              a_chain_of_100000_is_read_and_shares_a_function, a_long_cycle_is_shown_in_part));
}
