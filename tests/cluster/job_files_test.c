/*
 * Tests jobs that work on buffers, and CUDA kernels from job files and from C. Kernels need a GPU.
 */
#include "common/os/file.h"
#include "tests/support/cluster.h"
#include "tests/support/gpu.h"
#include "tests/support/shell.h"

#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* Runs `treadle`, asserts its exit status, and returns its output. */
static const char *treadle(int exit_status, const char *const *arguments)
{
    struct process *command = process_start("treadle", ARGS(built("bin/treadle").text), arguments);
    ck_assert_msg(process_wait(command) == exit_status, "%.1500s", process_log(command));
    return process_log(command);
}

static const char *run_job(int exit_status, const char *text)
{
    write_file("job.yaml", text);
    return treadle(exit_status, ARGS("run", "--logs", "job.yaml"));
}

static const char *run_example(int exit_status, const char *name)
{
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", built("examples/src/jobs").text, name);
    if (access(path, F_OK) < 0) /* this is not a bundle */
        snprintf(path, sizeof path, "%s/examples/jobs/%s", starting_folder(), name);
    return treadle(exit_status, ARGS("run", "--logs", path));
}

static void assert_file(const char *path, const void *expected, size_t size)
{
    struct bytes contents = {0};
    struct error err;
    ck_assert_msg(file_read(path, GIB, &contents, &err), "%s", err.message);
    ck_assert_msg(span_equal(bytes_span(&contents), (struct span){expected, size}), "%s is wrong",
                  path);
    bytes_free(&contents);
}

static size_t count_files(const char *pattern)
{
    glob_t files = {0};
    glob(pattern, 0, NULL, &files);
    size_t count = files.gl_pathc;
    globfree(&files);
    return count;
}

static void start_with_plugin(size_t worker_count)
{
    ck_assert_int_eq(symlink(built("tests/plugin.so").text, "plugin.so"), 0);
    start_cluster(worker_count, NULL);
}

/* ---- Calls and files ---- */

START_TEST(a_sweep_of_calls_is_gathered_and_saved)
{
    start_with_plugin(2);
    run_job(0, "tasks:\n"
               "- {name: total, call: 'plugin.so:sum', inputs: parts, save: [a/b/sum, next]}\n"
               "- {name: parts, call: 'plugin.so:sum', for_each: {plus: 1..100}}\n");
    assert_file("a/b/sum", &(int64_t){5050}, sizeof(int64_t));
    assert_file("next", &(int64_t){5051}, sizeof(int64_t));
}
END_TEST

START_TEST(files_of_any_size_are_saved_and_loaded)
{
    start_with_plugin(2);
    run_job(0,
            "tasks:\n"
            "- {name: make, call: 'plugin.so:fill', workers: w0, args: {seed: 7},\n"
            "   for_each: &sizes {size: [0, 100, 3000001]}, save: data$size}\n"
            "- {name: check, call: 'plugin.so:verify', workers: w1, args: {seed: 7}, after: make,\n"
            "   for_each: *sizes, inputs: {file: data$size}, save: size$size}\n");
    assert_file("size0", &(int64_t){0}, sizeof(int64_t));
    assert_file("size100", &(int64_t){100}, sizeof(int64_t));
    assert_file("size3000001", &(int64_t){3000001}, sizeof(int64_t));
    ck_assert_uint_eq(count_files(".treadle-*"), 0);
}
END_TEST

START_TEST(paths_and_modes_are_the_submitters)
{
    start_with_plugin(1);
    ck_assert_int_eq(mkdir("home", 0777), 0);
    write_file("target", "old");
    ck_assert(symlink("../target", "home/link") == 0 && link("target", "reader") == 0);
    write_file("job.yaml", "tasks: [{call: '../plugin.so:sum', save: [link, /dev/null, new]}]");
    output_of(
        ARGS("/bin/sh", "-c",
             "cd home && umask 027 && exec \"$0\" run --cluster-file ../cluster.yaml ../job.yaml",
             built("bin/treadle").text));

    assert_file("target", &(int64_t){0}, sizeof(int64_t));
    assert_file("reader", "old", 3); /* the file was replaced, and not written over */
    struct stat status;
    ck_assert_int_eq(stat("home/new", &status), 0);
    ck_assert_uint_eq(status.st_mode & 0777, 0640);
}
END_TEST

START_TEST(a_rerun_does_not_read_what_the_job_has_saved_over_its_input)
{
    start_with_plugin(1);
    run_job(0, "tasks: [{call: 'plugin.so:sum', args: {plus: 5}, save: x}]");
    run_job(1, "tasks:\n"
               "- {name: a, call: 'plugin.so:sum', args: {plus: 1}, inputs: {file: x}, save: ./x}\n"
               "- {name: b, call: 'plugin.so:sum', inputs: [a, {file: late}], save: y}\n");
    expect(0, "cp x late");
    expect_text(1, "treadle rerun 2", "the job has saved over this file");
    expect_text(1, "treadle rerun 2", "the job has saved over this file");
    assert_file("x", &(int64_t){6}, sizeof(int64_t));
    ck_assert_uint_eq(count_files("y"), 0);
}
END_TEST

START_TEST(a_file_that_fails_is_named_and_can_be_rerun)
{
    start_with_plugin(1);
    ck_assert_int_eq(mkdir("out", 0777), 0);
    const char *output =
        run_job(1, "tasks: [{name: t, call: 'plugin.so:sum', inputs: {file: in}, save: out}]");
    assert_contains(output, "t:load[in]");
    assert_contains(output, "/in: No such file or directory");

    write_file("in", "12345678");
    assert_contains(treadle(1, ARGS("rerun", "1")), "/out: it is not a regular file");
    ck_assert_int_eq(rmdir("out"), 0);
    treadle(0, ARGS("rerun", "1"));
    assert_file("out", "12345678", 8);
}
END_TEST

START_TEST(the_examples_run)
{
    start_cluster(2, NULL);
    ck_assert_int_eq(symlink(built("examples/hello.so").text, "hello.so"), 0);
    assert_contains(run_example(1, "sweep.yaml"), "train[lr=0.01,seed=3]");
    treadle(0, ARGS("rerun", "1"));
    assert_contains(treadle(0, ARGS("logs", "1")), "20 runs have finished");
    run_example(0, "call.yaml");
    assert_file("quadrupled.bin", (float[]){4, 8, 12}, 3 * sizeof(float));
}
END_TEST

/* ---- Kernels ---- */

static void start_on_gpu(void)
{
    setenv("TREADLE_DEVICE", gpu_id(), true);
    setenv("TREADLE_KERNEL_CACHE", "kernels", true);
    start_with_plugin(1);
}

static treadle_function *kernel(const char *source, const char *entry)
{
    treadle_function *result;
    assert_ok(treadle_load_kernel(
        client, &TREADLE_KERNEL(.path = "k.cu", .source = source, .entry = entry), &result));
    return result;
}

START_TEST(a_kernel_waits_for_a_gpu)
{
    setenv("TREADLE_DEVICE", "cpu", true);
    start_cluster(1, NULL);
    treadle_function *absent;
    assert_fails(treadle_load_kernel(client, &TREADLE_KERNEL(.path = "absent.cu"), &absent),
                 TREADLE_NOT_FOUND, "absent.cu");
    treadle_future *task = submit_task(TREADLE_TASK(.fn = kernel("__global__ void k() {}", NULL)));
    await_explanation(task, "GPU");
}
END_TEST

START_TEST(the_kernel_example_finds_pi)
{
    start_on_gpu();
    assert_contains(run_example(0, "kernel.yaml"), "3.14159");
    ck_assert_uint_eq(count_files("kernels/*"), 2);
}
END_TEST

START_TEST(kernels_chain_with_plugins)
{
    start_on_gpu();
    treadle_function *add =
        kernel("template <class T> __global__ void add(T *x, int n, int amount) {\n"
               "    int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
               "    if (i < n) x[i] += amount;\n"
               "}\n",
               "add<unsigned char>");
    treadle_future *x = fill_on(NULL, 1000001, 3);
    for (int i = 0; i < 64; i++) { /* 64 times 4 is 256, which leaves each byte as it was */
        treadle_future *next = submit_task(
            TREADLE_TASK(.fn = add, WITH_INPUTS(x),
                         WITH_ARGS(TREADLE_INT("amount", 4), TREADLE_OUTPUT_FROM(0, 0))));
        treadle_release(client, x);
        x = next;
    }
    assert_pattern_on("w0", x, 1000001, 3);
}
END_TEST

START_TEST(a_kernel_gets_its_values_grid_and_shared_memory)
{
    start_on_gpu();
    treadle_function *echo = kernel(
        "#include <cuda_fp16.h>\n"
        "struct pair { int a, b; };\n"
        "__global__ void echo(char c, const int *in, double *out, float f, pair p, double d) {\n"
        "    extern __shared__ int shared[];\n"
        "    if (threadIdx.x + threadIdx.y + blockIdx.x + blockIdx.y + blockIdx.z) return;\n"
        "    ((volatile int *)shared)[15000] = in[1];\n"
        "    out[0] = c, out[1] = __half2float(__float2half(f)), out[2] = p.b, out[3] = d;\n"
        "    out[4] = ((volatile int *)shared)[15000], out[5] = gridDim.z, out[6] = blockDim.y;\n"
        "}\n",
        NULL);
    treadle_future *in;
    assert_ok(treadle_put(client, (int[]){10, 11}, 2 * sizeof(int), &in));
    int pair[] = {5, 6};
    treadle_future *out = submit_task(
        TREADLE_TASK(.fn = echo, WITH_INPUTS(in),
                     WITH_ARGS(TREADLE_INT("c", 9), TREADLE_FLOAT("f", 1.5),
                               TREADLE_BYTES("p", pair, sizeof pair), TREADLE_FLOAT("d", 0.1),
                               TREADLE_GRID(2, 3, 4), TREADLE_BLOCK(8, 2, 1),
                               TREADLE_SHARED_MEMORY(60004), TREADLE_OUTPUT_COUNT(0, 8))));
    double values[8];
    assert_ok(treadle_get(client, out, values, sizeof values, TEST_TIMEOUT_MS));
    static const double expected[COUNT_OF(values)] = {9, 1.5, 6, 0.1, 11, 4, 2, 0};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        ck_assert_msg(values[i] == expected[i], "value %zu is %g", i, values[i]);
}
END_TEST

START_TEST(mistakes_in_kernels_cost_no_executor)
{
    start_on_gpu();
    int64_t executor = whereabouts_on("w0").executor;
    assert_contains(run_job(1, "tasks:\n- args: {n: 1}\n  kernel: |\n    __global__ void k(int *x) "
                               "{\n      *x = oops;\n    }\n"),
                    "job.yaml:5: error: identifier \"oops\" is undefined");

    treadle_function *k = kernel("__global__ void __launch_bounds__(64) k(int *x, int a) {}", NULL);
    treadle_future *task = submit_task(TREADLE_TASK(.fn = k, WITH_ARGS(TREADLE_INT("n", 1))));
    assert_fails(outcome_of(task), TREADLE_FAILED, "its parameter 'a' needs an argument");
    task = submit_task(TREADLE_TASK(.fn = k, WITH_ARGS(TREADLE_INT("n", 1), TREADLE_INT("a", 1),
                                                       TREADLE_BLOCK(128, 1, 1))));
    assert_fails(outcome_of(task), TREADLE_FAILED, "a block of it may have 64 threads");
    task = submit_task(TREADLE_TASK(.fn = k, WITH_ARGS(TREADLE_INT("n", 1), TREADLE_INT("a", 1))));
    assert_ok(outcome_of(task));
    ck_assert_int_eq(whereabouts_on("w0").executor, executor);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("job files");
    add_tcp_cluster_tests(suite, TESTS(a_sweep_of_calls_is_gathered_and_saved,
                                       files_of_any_size_are_saved_and_loaded,
                                       paths_and_modes_are_the_submitters,
                                       a_file_that_fails_is_named_and_can_be_rerun,
                                       a_rerun_does_not_read_what_the_job_has_saved_over_its_input,
                                       the_examples_run, a_kernel_waits_for_a_gpu));
    const TTest *const *tests = TESTS(the_kernel_example_finds_pi, kernels_chain_with_plugins,
                                      a_kernel_gets_its_values_grid_and_shared_memory,
                                      mistakes_in_kernels_cost_no_executor);
    if (has_gpu())
        add_mixed_cluster_tests(suite, tests);
    else
        skip_tests("there is no GPU, or no CUDA", tests);
    return suite;
}
