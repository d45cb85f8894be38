/*
 * Tests all that happens to a kernel before its kernel launch: reading its source, compiling it,
 * and matching a task to its parameters. None of this needs a GPU.
 */
#include "client/lib/code/kernel_package.h"
#include "tests/support/main.h"
#include "worker/executor/kernels/kernel_cache.h"
#include "worker/executor/kernels/kernel_compile.h"
#include "worker/executor/kernels/kernel_plan.h"

#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>
#include <treadle/treadle.h>
#include <unistd.h>
#include <utime.h>

enum {
    NEWEST_NVRTC = 20 /* a major version so high that any installed library will do */
};

static struct error err;
static struct kernel_compiler compiler = {.architecture = 90, .cache = "cache"};
static struct compiled_kernel kernel;

/* ---- Reading the source ---- */

/* Returns the kernel's name and its parameters' names, as "k(x,y)", or else the error's message. */
static const char *signature_of(const char *text, const char *entry)
{
    static char result[256];
    struct kernel_source source = {
        .text = {text, strlen(text)}, .file = "k.cu", .first_line = 1, .entry = entry};
    struct kernel_package package;
    bool ok = kernel_package_build(&source, &package, &err);
    FILE *out = fmemopen(result, sizeof result, "w");
    fprintf(out, "%s(", ok ? package.entry : "");
    for (size_t i = 0; i < package.parameters.count; i++)
        fprintf(out, "%s%s", i ? "," : "", package.parameters.items[i]);
    fputc(')', out);
    fclose(out);
    kernel_package_free(&package);
    return ok ? result : err.message;
}

START_TEST(parameter_names_are_read_from_the_source)
{
    ck_assert_str_eq(signature_of("__global__ void k(void) {}", NULL), "k()");
    ck_assert_str_eq(
        signature_of("// __global__ void a() {}\n/* __global__ void b() {} */\n"
                     "#define C \\\r\n __global__ void c() {}\n"
                     "const char *d = \"\\\" __global__ void d() {}\";\n"
                     "__global__ void k(int *, int);\n"
                     "extern \"C\" __global__ void __launch_bounds__(256, (2))\n"
                     "k(const float *__restrict__ x /* , y */, pair<int, int> p, int a[N], "
                     "int s = A << 1) {}",
                     NULL),
        "k(x,p,a,s)");

    const char *two =
        "__global__ void a(int i) {} namespace n { template <class T> __global__ void b(T t) {} }";
    ck_assert_str_eq(signature_of(two, "n::b<std::size_t>"), "n::b<std::size_t>(t)");
    ck_assert_str_eq(signature_of(two, NULL), "the source has several kernels; name one of a, b");
    ck_assert_str_eq(signature_of(two, "c"), "the source has no kernel 'c'; it has a, b");
    ck_assert_str_eq(signature_of("__global__ void a(int i) {} __global__ void a(long j) {}", "a"),
                     "the source defines 'a' more than once");
    ck_assert_str_eq(signature_of("__global__ void k(int a, /* '", NULL), "k(a)");
}
END_TEST

START_TEST(a_missing_nvrtc_is_explained)
{
    struct nvrtc nvrtc;
    ck_assert(!nvrtc_load(&nvrtc, "", 11, &err));
    assert_contains(err.message, "cannot find libnvrtc.so.11. It comes with the CUDA toolkit");
    ck_assert(!nvrtc_load(&nvrtc, "./absent.so", NEWEST_NVRTC, &err));
    assert_contains(err.message, "absent.so");
}
END_TEST

/* ---- Compiling ---- */

/* Compiles into `kernel`, as if the text stood at line 10 of a job file. */
static bool compile(const char *text, const char *entry)
{
    struct kernel_source source = {
        .text = {text, strlen(text)}, .file = "dir/job.yaml", .first_line = 10, .entry = entry};
    struct kernel_package package;
    ck_assert(kernel_package_build(&source, &package, &err));
    kernel_compile_free(&kernel);
    bool ok = kernel_compile(&compiler, bytes_span(&package.code), package.entry, &kernel, &err);
    kernel_package_free(&package);
    return ok;
}

#define assert_compiles(text, entry) ck_assert_msg(compile(text, entry), "%s", err.message)

START_TEST(parameter_types_come_from_the_compiler)
{
    assert_compiles(
        "\xef\xbb\xbf#include <stdint.h>\n#include <math.h>\n#define P 1\n"
        "struct Lie { float x[3]; }; enum class mode : short {};\n"
        "namespace ops { template <class T> __global__ void k(const T *__restrict__ a,\n"
        "  Lie *b, const void *c, const int d, int e, uint64_t f, T g, bool h, Lie i, mode j) {} }",
        "ops::k<double>");
    static const struct kernel_parameter expected[] = {
        {"a", PARAMETER_INPUT, 8},  {"b", PARAMETER_OUTPUT, 12}, {"c", PARAMETER_INPUT, 1},
        {"d", PARAMETER_SIGNED, 4}, {"e", PARAMETER_SIGNED, 4},  {"f", PARAMETER_UNSIGNED, 8},
        {"g", PARAMETER_REAL, 8},   {"h", PARAMETER_BOOL, 1},    {"i", PARAMETER_OTHER, 12},
        {"j", PARAMETER_SIGNED, 2},
    };
    ck_assert_uint_eq(kernel.parameters.count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        ck_assert_str_eq(kernel.parameters.items[i].name, expected[i].name);
        ck_assert_int_eq(kernel.parameters.items[i].kind, expected[i].kind);
        ck_assert_uint_eq(kernel.parameters.items[i].size, expected[i].size);
    }
    ck_assert_mem_eq(kernel.cubin.data, "\177ELF", 4);
    assert_contains(kernel.symbol, "_ZN3ops1kIdE");
    ck_assert_ptr_nonnull(
        memmem(kernel.cubin.data, kernel.cubin.size, kernel.symbol, strlen(kernel.symbol)));
}
END_TEST

START_TEST(an_error_has_the_users_file_and_line)
{
    ck_assert(!compile("__global__ void k(int *x)\n{\n    int unused;\n    *x = oops;\n}\n", NULL));
    assert_contains(
        err.message,
        "it does not compile: dir/job.yaml:13: error: identifier \"oops\" is undefined");
    ck_assert(!compile("#define TWO int a, int b\n__global__ void k(TWO) {}", NULL));
    assert_contains(err.message, "it has 2 parameters, but its source shows 1");
}
END_TEST

static size_t compile_count;
static __typeof__(compiler.nvrtc.compile) real_compile;

static int counting_compile(nvrtc_program *program, int count, const char *const *options)
{
    compile_count++;
    return real_compile(program, count, options);
}

/* Returns how many times NVRTC had to run in order to give this kernel: 0 means a cache hit. */
static size_t compilations_for(const char *text)
{
    compile_count = 0;
    assert_compiles(text, NULL);
    ck_assert_str_eq(kernel.symbol, "k");
    ck_assert_mem_eq(kernel.cubin.data, "\177ELF", 4);
    return compile_count;
}

START_TEST(the_cache_is_used_only_when_its_entry_is_valid)
{
    const char *text = "extern \"C\" __global__ void k(int *x) {}";
    real_compile = compiler.nvrtc.compile;
    compiler.nvrtc.compile = counting_compile;
    ck_assert_uint_eq(compilations_for(text), 1);
    ck_assert_uint_eq(compilations_for(text), 0);

    /* A damaged entry is a miss, and is replaced. */
    glob_t files;
    ck_assert(glob("cache/*", 0, NULL, &files) == 0 && files.gl_pathc == 1);
    ck_assert_int_eq(truncate(files.gl_pathv[0], 1000), 0);
    globfree(&files);
    ck_assert_uint_eq(compilations_for(text), 1);
    ck_assert_uint_eq(compilations_for(text), 0);

    /* A kernel that includes a header by its path is never cached. */
    write_file("header.h", "");
    const char *includer =
        "#include \"/proc/self/cwd/header.h\"\nextern \"C\" __global__ void k(int *x) {}";
    ck_assert_uint_eq(compilations_for(includer), 1);
    ck_assert_uint_eq(compilations_for(includer), 1);

    /* Another GPU or another compiler misses, and so does a folder that others can write to. */
    compiler.architecture = 80;
    ck_assert_uint_eq(compilations_for(text), 1);
    compiler.nvrtc.minor++;
    ck_assert_uint_eq(compilations_for(text), 1);
    ck_assert_int_eq(chmod("cache", 0777), 0);
    ck_assert_uint_eq(compilations_for(text), 1);
}
END_TEST

/* Makes a file of 100 MiB that was last used at the given time. */
static void make_large_file(const char *path, time_t used_at)
{
    write_file(path, "");
    ck_assert_int_eq(truncate(path, 100 * MIB), 0);
    ck_assert_int_eq(utime(path, &(struct utimbuf){used_at, used_at}), 0);
}

START_TEST(the_cache_evicts_the_least_recently_used_entry)
{
    /* Entry 0 starts as the oldest, but is then used again. So entry 1 is the one to go. */
    char paths[4][80];
    struct bytes image = {0};
    const struct code_hash used = {0}, added = {{0xff}};
    kernel_cache_put("cache", &used, (struct span){"cubin", 5});
    for (int i = 0; i < 4; i++)
        snprintf(paths[i], sizeof *paths, "cache/%064d", i);
    ck_assert_int_eq(utime(paths[0], &(struct utimbuf){0}), 0);
    for (int i = 1; i < 4; i++)
        make_large_file(paths[i], i);
    make_large_file("cache/notes", 0);
    ck_assert(kernel_cache_get("cache", &used, &image));
    bytes_free(&image);

    kernel_cache_put("cache", &added, (struct span){"cubin", 5});
    for (int i = 0; i < 4; i++)
        ck_assert_int_eq(access(paths[i], F_OK) == 0, i != 1);
    ck_assert_int_eq(access("cache/notes", F_OK), 0);
}
END_TEST

/* ---- Matching a task to a kernel. The task's buffers are only addresses and sizes. ---- */

static char inputs[4], outputs[4];
static size_t input_sizes[4], output_sizes[4];
static struct kernel_plan plan;

static const void *fake_input(treadle_call *call, size_t index, size_t *size)
{
    ck_assert_uint_lt(index, call->input_count);
    *size = input_sizes[index];
    return &inputs[index];
}

static const treadle_layout *input_layout;

static const treadle_layout *fake_input_layout(treadle_call *call, size_t index)
{
    (void)call, (void)index;
    return input_layout;
}

static void *fake_output(treadle_call *call, size_t index, size_t size)
{
    ck_assert_uint_lt(index, call->output_count);
    output_sizes[index] = size;
    return &outputs[index];
}

static void *fake_take_input(treadle_call *call, size_t output, size_t input, size_t *size)
{
    (void)size;
    fake_output(call, output, input_sizes[input]);
    return &inputs[input];
}

/* A kernel and a task for it. Each array ends at its first zeroed item. */
struct trial {
    struct kernel_parameter parameters[8];
    size_t input_sizes[4];
    size_t output_count; /* 0 means 1 */
    treadle_arg args[10];
};

static msgpack_object_kv to_msgpack(const treadle_arg *arg)
{
    msgpack_object_kv pair = {.key = {MSGPACK_OBJECT_STR, {.str = {strlen(arg->name), arg->name}}}};
    if (arg->type == TREADLE_ARG_INT && arg->integer < 0)
        pair.val = (msgpack_object){MSGPACK_OBJECT_NEGATIVE_INTEGER, {.i64 = arg->integer}};
    else if (arg->type == TREADLE_ARG_INT)
        pair.val = (msgpack_object){MSGPACK_OBJECT_POSITIVE_INTEGER, {.i64 = arg->integer}};
    else if (arg->type == TREADLE_ARG_FLOAT)
        pair.val = (msgpack_object){MSGPACK_OBJECT_FLOAT64, {.f64 = arg->real}};
    else
        pair.val = (msgpack_object){MSGPACK_OBJECT_BIN, {.bin = {arg->size, arg->data}}};
    return pair;
}

static bool make_plan(struct trial trial)
{
    treadle_call call = {.output_count = max_u64(trial.output_count, 1),
                         .input = fake_input,
                         .input_layout = fake_input_layout,
                         .output = fake_output,
                         .take_input = fake_take_input};
    for (; trial.input_sizes[call.input_count]; call.input_count++)
        input_sizes[call.input_count] = trial.input_sizes[call.input_count];

    struct compiled_kernel compiled = {.parameters = {.items = trial.parameters}};
    while (trial.parameters[compiled.parameters.count].name)
        compiled.parameters.count++;

    msgpack_object_kv pairs[COUNT_OF(trial.args)];
    msgpack_object_map args = {.ptr = pairs};
    for (; trial.args[args.size].name; args.size++)
        pairs[args.size] = to_msgpack(&trial.args[args.size]);

    const unsigned thread_limit = 1024;
    return kernel_plan_make(&plan, &compiled, thread_limit, &call, &args, &err);
}

/* clang-format off */
#define IN(name, type) {name, PARAMETER_INPUT, sizeof(type)}
#define OUT(name, type) {name, PARAMETER_OUTPUT, sizeof(type)}
#define VALUE(name, kind, type) {name, PARAMETER_##kind, sizeof(type)}
/* clang-format on */

/* The value that the plan passes for a parameter. */
#define PASSED(index, type) (*(type *)plan.value_addresses[index])
#define assert_planned(...) ck_assert_msg(make_plan((struct trial){__VA_ARGS__}), "%s", err.message)

START_TEST(the_defaults_follow_the_inputs)
{
    assert_planned({OUT("z", double), VALUE("n", SIGNED, int), IN("x", float),
                    VALUE("a", REAL, float), IN("y", char), VALUE("k", SIGNED, short)},
                   {257 * sizeof(float), 257},
                   .args = {TREADLE_FLOAT("k", -3), TREADLE_INT("a", 2)});
    ck_assert(PASSED(0, char *) == &outputs[0] && PASSED(2, char *) == &inputs[0] &&
              PASSED(4, char *) == &inputs[1]);
    ck_assert(PASSED(1, int) == 257 && PASSED(3, float) == 2 && PASSED(5, short) == -3);
    ck_assert_uint_eq(output_sizes[0], 257 * sizeof(double));
    ck_assert(plan.to_zero_count == 1 && plan.to_zero[0].size == output_sizes[0]);
    ck_assert(plan.grid[0] == 2 && plan.grid[1] == 1 && plan.grid[2] == 1);
    ck_assert(plan.block[0] == 256 && plan.block[1] == 1 && plan.block[2] == 1);
}
END_TEST

START_TEST(options_override_the_defaults)
{
    assert_planned(
        {OUT("y", int), IN("x", int), OUT("a", short), OUT("b", short),
         VALUE("n", UNSIGNED, size_t), VALUE("x_count", SIGNED, int), VALUE("s", OTHER, char[3])},
        {40, 12}, 3,
        {TREADLE_OUTPUT_FROM(0, 0), TREADLE_OUTPUT_LIKE(1, 1), TREADLE_OUTPUT_COUNT(2, 7),
         TREADLE_GRID(3, 2, 1), TREADLE_SHARED_MEMORY(64), TREADLE_BYTES("s", "abc", 3)});
    ck_assert(PASSED(0, char *) == &inputs[0] && PASSED(1, char *) == &inputs[1]);
    ck_assert(output_sizes[0] == 40 && output_sizes[1] == 6 && output_sizes[2] == 14);
    ck_assert(PASSED(4, size_t) == 10 && PASSED(5, int) == 3);
    ck_assert_mem_eq(plan.value_addresses[6], "abc", 3);
    ck_assert(plan.to_zero_count == 2 && plan.shared_bytes == 64 && plan.grid[1] == 2);

    assert_planned({OUT("y", int)}, .args = {TREADLE_OUTPUT_SIZE(0, 400), TREADLE_BLOCK(8, 4, 1)});
    ck_assert_uint_eq(plan.grid[0], 4);
    assert_planned({OUT("y", int)}, .args = {TREADLE_INT("n", 0)});
    ck_assert(plan.grid[0] == 0 && plan.to_zero_count == 0);
}
END_TEST

START_TEST(an_input_of_wider_numbers_is_refused)
{
    input_layout = &TREADLE_LAYOUT(.code = TREADLE_TYPE_FLOAT, .bits = 64);
    assert_planned({IN("x", double), OUT("y", int)}, {16});
    assert_planned({IN("x", char), OUT("y", int)}, {16});
    assert_planned({IN("x", double[2]), OUT("y", int)}, {16});
    ck_assert(!make_plan((struct trial){{IN("x", float), OUT("y", int)}, {16}}));
    ck_assert_str_eq(err.message,
                     "'x' points at elements of 4 bytes, but its input has elements of 8");
    input_layout = &TREADLE_LAYOUT(.code = TREADLE_TYPE_COMPLEX, .bits = 64);
    assert_planned({IN("x", float), OUT("y", int)}, {16});
    input_layout = NULL;
}
END_TEST

START_TEST(a_mismatch_is_explained)
{
#define COPY IN("x", int), OUT("y", int)
    static const struct {
        const char *message;
        struct trial trial;
    } cases[] = {
        {"const pointers for 0 inputs and other pointers for 2 outputs, but the task has 1 and 1",
         {{OUT("x", int), OUT("y", int)}, {4}}},
        {"'x' has 6 bytes, which is not a whole number of its 4-byte", {{COPY}, {6}}},
        {"'x' has 1 elements and 'w' has 2", {{COPY, IN("w", int)}, {4, 8}}},
        {"with no inputs, it needs the argument 'n'", {{OUT("y", int)}}},
        {"'a' needs an argument", {{COPY, VALUE("a", REAL, float)}, {4}}},
        {"no parameter for the argument 'a'", {{COPY}, {4}, 1, {TREADLE_INT("a", 1)}}},
        {"'x' is a pointer", {{COPY}, {4}, 1, {TREADLE_INT("x", 1)}}},
        {"from -128 to 127", {{COPY, VALUE("n", SIGNED, char)}, {512}}},
        {"from 0 to 4294967295",
         {{COPY, VALUE("a", UNSIGNED, int)}, {4}, 1, {TREADLE_INT("a", -1)}}},
        {"only whole numbers",
         {{COPY, VALUE("a", SIGNED, int)}, {4}, 1, {TREADLE_FLOAT("a", 0.5)}}},
        {"too large for a float",
         {{COPY, VALUE("a", REAL, float)}, {4}, 1, {TREADLE_FLOAT("a", 1e99)}}},
        {"exactly 8 bytes",
         {{COPY, VALUE("a", OTHER, long)}, {4}, 1, {TREADLE_BYTES("a", "x", 1)}}},
        {"'@size.1' names no output", {{COPY}, {4}, 1, {TREADLE_OUTPUT_SIZE(1, 4)}}},
        {"refers to input 1, but it has 1", {{COPY}, {4}, 1, {TREADLE_OUTPUT_LIKE(0, 1)}}},
        {"sets what another has set",
         {{COPY}, {4}, 1, {TREADLE_OUTPUT_LIKE(0, 0), TREADLE_OUTPUT_SIZE(0, 4)}}},
        {"two of its outputs start from input 0",
         {{OUT("x", int), OUT("y", int)},
          {4, 4},
          2,
          {TREADLE_OUTPUT_FROM(0, 0), TREADLE_OUTPUT_FROM(1, 0)}}},
        {"a block has 1 to 1024 threads", {{COPY}, {4}, 1, {TREADLE_BLOCK(64, 64, 1)}}},
        {"65535 along y", {{COPY}, {4}, 1, {TREADLE_GRID(1, 65536, 1)}}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ck_assert_msg(!make_plan(cases[i].trial), "%s", cases[i].message);
        assert_contains(err.message, cases[i].message);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_of(
        "kernel", TESTS(parameter_names_are_read_from_the_source, a_missing_nvrtc_is_explained,
                        the_defaults_follow_the_inputs, options_override_the_defaults,
                        an_input_of_wider_numbers_is_refused, a_mismatch_is_explained,
                        the_cache_evicts_the_least_recently_used_entry));
    const TTest *const *tests =
        TESTS(parameter_types_come_from_the_compiler, an_error_has_the_users_file_and_line,
              the_cache_is_used_only_when_its_entry_is_valid);
    if (nvrtc_load(&compiler.nvrtc, "", NEWEST_NVRTC, &err))
        add_tests(suite, "nvrtc", NULL, NULL, tests);
    else
        skip_tests("there is no NVRTC", tests);
    return suite;
}
