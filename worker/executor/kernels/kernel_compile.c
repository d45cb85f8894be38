/*
 * The CUDA driver knows only the sizes of a kernel's parameters, and a size cannot tell an int from
 * a float. To learn the types, a probe is compiled along with the kernel. The probe is an empty
 * kernel template, which is instantiated with one number for each of the real kernel's parameters.
 * Those numbers can then be read from the probe's mangled name.
 *
 * What the compiler makes is kept as an image, which is also what the cache stores: the kernel's
 * mangled name and the probe's, each with its NUL, and then the cubin.
 */
#include "worker/executor/kernels/kernel_compile.h"

#include "common/base/must.h"
#include "proto/codec/code.h"
#include "worker/executor/kernels/kernel_cache.h"

/* The probe's number for a parameter is this times the size, plus the enum parameter_kind. */
enum {
    PROBE_SIZE_FACTOR = 8
};

/* This goes before the user's source, so that the user's macros cannot affect it. */
static const char probe_source[] =
    "namespace treadle_probe {\n"
    "template <class T> constexpr auto size_of(int) -> decltype(sizeof(T)) { return sizeof(T); }\n"
    "template <class T> constexpr unsigned long size_of(long) { return 1; }\n"
    "template <class T, int Kind> struct is { enum { code = 8 * size_of<T>(0) + Kind }; };\n"
    "template <class T, bool = __is_enum(T)> struct other : is<T, 6> {};\n"
    "template <class T> struct type : other<T> {};\n"
    "template <class T> struct other<T, true> : type<__underlying_type(T)> {};\n"
    "template <class T> struct type<const T *> : is<T, 0> {};\n"
    "template <class T> struct type<T *> : is<T, 1> {};\n"
    "template <class T> struct type<T *__restrict__> : type<T *> {};\n"
    "#define TREADLE_IS(T, Kind) template <> struct type<T> : is<T, Kind> {};\n"
    "#define TREADLE_INTEGERS(T) TREADLE_IS(signed T, 2) TREADLE_IS(unsigned T, 3)\n"
    "TREADLE_INTEGERS(char) TREADLE_INTEGERS(short) TREADLE_INTEGERS(int)\n"
    "TREADLE_INTEGERS(long) TREADLE_INTEGERS(long long)\n"
    "TREADLE_IS(char, 2) TREADLE_IS(float, 4) TREADLE_IS(double, 4) TREADLE_IS(bool, 5)\n"
    "template <int...> struct codes {};\n"
    "template <class... P> codes<type<P>::code...> codes_of(void (*)(P...));\n"
    "template <class> __global__ void probe() {}\n"
    "}\n";

/*
 * NVRTC has no C library, so it is given stand-ins for the headers that kernels commonly include.
 * Most are empty, because the compiler has their types and functions built in.
 */
static const char stdint_h[] = "#pragma once\n"
                               "typedef signed char int8_t; typedef unsigned char uint8_t;\n"
                               "typedef short int16_t; typedef unsigned short uint16_t;\n"
                               "typedef int int32_t; typedef unsigned uint32_t;\n"
                               "typedef long int64_t; typedef unsigned long uint64_t;\n"
                               "typedef long intptr_t; typedef unsigned long uintptr_t;\n";
static const char *const header_names[] = {"stdint.h", "cstdint", "stddef.h",
                                           "cstddef",  "math.h",  "cmath",
                                           "stdio.h",  "cstdio",  "cuda_runtime.h"};
static const char *const header_sources[COUNT_OF(header_names)] = {
    stdint_h, "#include <stdint.h>", "", "", "", "", "", "", ""};

/* ---- The compiler's input ---- */

/* Everything that decides what one version of the compiler makes. It owns its strings. */
struct compiler_input {
    char *source;
    char *kernel_expression, *probe_expression; /* C++ for the addresses of the two kernels */
    char *options[7];
};

static struct compiler_input make_input(const struct kernel_compiler *compiler, const char *source,
                                        const char *name)
{
    const char *library_folder = compiler->nvrtc.folder;
    return (struct compiler_input){
        .source = must_format("%s%s", probe_source, source),
        .kernel_expression = must_format("&%s", name),
        .probe_expression =
            must_format("&treadle_probe::probe<decltype(treadle_probe::codes_of(&%s))>", name),
        .options =
            {
                must_format("--gpu-architecture=sm_%d", compiler->architecture),
                must_copy_text("--std=c++17"),
                must_copy_text("--device-as-default-execution-space"),
                /* Warnings would crowd the errors out of a failure's message. */
                must_copy_text("--disable-warnings"),
                /* The source's path is the client's, and means nothing on this machine. */
                must_copy_text("--no-source-include"),
                must_format("--include-path=%s/../include", library_folder),
                must_format("--include-path=%s/../include/cccl", library_folder),
            },
    };
}

static void free_input(struct compiler_input *input)
{
    free(input->source);
    free(input->kernel_expression);
    free(input->probe_expression);
    for (size_t i = 0; i < COUNT_OF(input->options); i++)
        free(input->options[i]);
}

static void append_with_nul(struct bytes *out, const char *text)
{
    must(bytes_append(out, text, strlen(text) + 1));
}

static struct code_hash cache_key(const struct nvrtc *nvrtc, const struct compiler_input *input)
{
    struct bytes all = {0};
    int version[] = {nvrtc->major, nvrtc->minor};
    must(bytes_append(&all, version, sizeof version));
    append_with_nul(&all, TREADLE_VERSION);
    append_with_nul(&all, input->source);
    append_with_nul(&all, input->kernel_expression);
    for (size_t i = 0; i < COUNT_OF(input->options); i++)
        append_with_nul(&all, input->options[i]);
    struct code_hash key = code_hash_of(bytes_span(&all));
    bytes_free(&all);
    return key;
}

/* ---- Running the compiler ---- */

/* Turns each "file(12): " into "file:12: ", which editors know, and drops the final line breaks. */
static void tidy_log(char *log)
{
    char *to = log;
    for (const char *from = log; *from;) {
        size_t digits = *from == '(' ? strspn(from + 1, "0123456789") : 0;
        if (digits > 0 && starts_with(from + 1 + digits, "): ")) {
            *to++ = ':';
            memmove(to, from + 1, digits);
            to += digits;
            from += digits + strlen("()");
        }
        *to++ = *from++;
    }
    while (to > log && to[-1] == '\n')
        to--;
    *to = '\0';
}

static void describe_failure(const struct nvrtc *nvrtc, nvrtc_program *program, int result,
                             struct error *err)
{
    size_t size = 0;
    nvrtc->log_size(program, &size);
    char *log = must_alloc(size + 1);
    nvrtc->log(program, log);
    tidy_log(log);
    if (*log)
        error_set(err, TREADLE_FAILED, "it does not compile: %s", log);
    else
        error_set(err, TREADLE_FAILED, "NVRTC has failed, with the code %d", result);
    free(log);
}

/* This function and the next two return NVRTC's result, which is 0 for success. */
static int append_symbol(const struct nvrtc *nvrtc, nvrtc_program *program, const char *expression,
                         struct bytes *image)
{
    const char *symbol;
    int result = nvrtc->lowered_name(program, expression, &symbol);
    if (!result)
        append_with_nul(image, symbol);
    return result;
}

static int append_cubin(const struct nvrtc *nvrtc, nvrtc_program *program, struct bytes *image)
{
    size_t size;
    int result = nvrtc->cubin_size(program, &size);
    if (result)
        return result;
    must(bytes_reserve(image, size));
    char *cubin = image->data + image->size;
    image->size += size;
    return nvrtc->cubin(program, cubin);
}

static int build_image(const struct nvrtc *nvrtc, nvrtc_program *program,
                       const struct compiler_input *input, struct bytes *image)
{
    int result = nvrtc->add_name(program, input->kernel_expression);
    if (!result)
        result = nvrtc->add_name(program, input->probe_expression);
    if (!result)
        result =
            nvrtc->compile(program, COUNT_OF(input->options), (const char *const *)input->options);
    if (!result)
        result = append_symbol(nvrtc, program, input->kernel_expression, image);
    if (!result)
        result = append_symbol(nvrtc, program, input->probe_expression, image);
    if (!result)
        result = append_cubin(nvrtc, program, image);
    return result;
}

static bool run_compiler(const struct nvrtc *nvrtc, const struct compiler_input *input,
                         struct bytes *image, struct error *err)
{
    nvrtc_program *program;
    int result = nvrtc->create(&program, input->source, "kernel", COUNT_OF(header_sources),
                               header_sources, header_names);
    if (result)
        return fail(err, TREADLE_FAILED, "NVRTC cannot start, with the code %d", result);
    result = build_image(nvrtc, program, input, image);
    if (result)
        describe_failure(nvrtc, program, result, err);
    nvrtc->destroy(&program);
    return result == 0;
}

/* Whether the source includes a header by a path that starts with "/" or ".". */
static bool includes_by_path(const char *source)
{
    for (const char *c = strstr(source, "include"); c; c = strstr(c, "include")) {
        c += strlen("include");
        c += strspn(c, " \t");
        if ((*c == '"' || *c == '<') && (c[1] == '/' || c[1] == '.'))
            return true;
    }
    return false;
}

static bool get_image(const struct kernel_compiler *compiler, const struct compiler_input *input,
                      struct bytes *image, struct error *err)
{
    /* A header of the user's own may be edited, and the cache's key does not cover headers. */
    if (includes_by_path(input->source))
        return run_compiler(&compiler->nvrtc, input, image, err);

    struct code_hash key = cache_key(&compiler->nvrtc, input);
    if (kernel_cache_get(compiler->cache, &key, image))
        return true;
    if (!run_compiler(&compiler->nvrtc, input, image, err))
        return false;
    kernel_cache_put(compiler->cache, &key, bytes_span(image));
    return true;
}

/* ---- Reading the image ---- */

/*
 * Pairs the numbers in the probe's mangled name with the names that the client has found in the
 * source. In a mangled name, the template argument 34 is spelled "Li34E".
 */
static bool read_parameters(struct compiled_kernel *kernel, const char *probe_symbol,
                            struct texts names, struct error *err)
{
    size_t count = 0;
    for (const char *c = strstr(probe_symbol, "Li"); c; c = strstr(c, "Li")) {
        c += strlen("Li");
        unsigned long number = strtoul(c, NULL, 10);
        if (count < names.count) {
            struct kernel_parameter parameter = {
                .name = must_copy_text(names.items[count]),
                .kind = number % PROBE_SIZE_FACTOR,
                .size = number / PROBE_SIZE_FACTOR,
            };
            must(vec_push(&kernel->parameters, parameter));
        }
        count++;
    }

    if (count != names.count)
        return fail(err, TREADLE_FAILED,
                    "it has %zu parameters, but its source shows %zu; write them out, with no "
                    "macro or #if among them",
                    count, names.count);
    if (count > KERNEL_PARAMETER_LIMIT)
        return fail(err, TREADLE_FAILED, "a kernel may have %d parameters", KERNEL_PARAMETER_LIMIT);
    return true;
}

static const char *take_text(struct span *image)
{
    const char *text = image->data;
    span_skip(image, strlen(text) + 1);
    return text;
}

static bool read_image(struct span image, struct texts parameter_names,
                       struct compiled_kernel *kernel, struct error *err)
{
    kernel->symbol = must_copy_text(take_text(&image));
    const char *probe_symbol = take_text(&image);
    kernel->cubin = must_copy(image); /* The copy is also aligned, as the driver needs. */
    return read_parameters(kernel, probe_symbol, parameter_names, err);
}

static bool compile_message(const struct kernel_compiler *compiler, const struct message *message,
                            const char *name, struct compiled_kernel *kernel, struct error *err)
{
    if (message->type != MSG_kernel)
        return message_unexpected(message, err);
    struct compiler_input input = make_input(compiler, message->kernel.source, name);
    struct bytes image = {0};
    bool ok = get_image(compiler, &input, &image, err) &&
              read_image(bytes_span(&image), message->kernel.parameters, kernel, err);
    bytes_free(&image);
    free_input(&input);
    return ok;
}

bool kernel_compile(const struct kernel_compiler *compiler, struct span code, const char *name,
                    struct compiled_kernel *kernel, struct error *err)
{
    *kernel = (struct compiled_kernel){0};
    struct decoder decoder = {0};
    struct message message;
    bool ok = message_decode(&decoder, &code, &message, err) &&
              compile_message(compiler, &message, name, kernel, err);
    decoder_free(&decoder);
    return ok;
}

void kernel_compile_free(struct compiled_kernel *kernel)
{
    vec_each(parameter, &kernel->parameters)
        free(parameter->name);
    vec_free(&kernel->parameters);
    free(kernel->symbol);
    span_free(kernel->cubin);
}
