/*
 * Compiles a kernel, and learns its parameters' types. The driver knows only their sizes, which
 * cannot tell an int from a float. So a probe is compiled along with it: an empty kernel whose
 * template arguments, and so its symbol, hold a number for each parameter.
 */
#include "worker/executor/kernel.h"

#include <stdio.h>

/* Each number is 8 times a size, plus an enum parameter_kind. It goes before the user's macros. */
static const char probe[] =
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

/* NVRTC has no C library. It has the types and functions of these built in, but for stdint.h's. */
static const char stdint_h[] = "#pragma once\n"
                               "typedef signed char int8_t; typedef unsigned char uint8_t;\n"
                               "typedef short int16_t; typedef unsigned short uint16_t;\n"
                               "typedef int int32_t; typedef unsigned uint32_t;\n"
                               "typedef long int64_t; typedef unsigned long uint64_t;\n"
                               "typedef long intptr_t; typedef unsigned long uintptr_t;\n";
static const char *const header_names[] = {"stdint.h", "cstdint", "stddef.h",
                                           "cstddef",  "math.h",  "cmath",
                                           "stdio.h",  "cstdio",  "cuda_runtime.h"};
static const char *const headers[COUNT_OF(header_names)] = {
    stdint_h, "#include <stdint.h>", "", "", "", "", "", "", ""};

/* All that decides what the compiler makes. It owns its strings. */
struct recipe {
    char *source;
    char *names[2]; /* expressions for the kernel and its probe */
    char *options[7];
};

static struct recipe recipe_for(const struct kernel_compiler *compiler, const char *source,
                                const char *entry)
{
    const char *folder = compiler->nvrtc.folder;
    return (struct recipe){
        must_format("%s%s", probe, source),
        {must_format("&%s", entry),
         must_format("&treadle_probe::probe<decltype(treadle_probe::codes_of(&%s))>", entry)},
        {must_format("--gpu-architecture=sm_%d", compiler->architecture),
         must_copy_text("--std=c++17"), must_copy_text("--device-as-default-execution-space"),
         must_copy_text("--disable-warnings"),  /* which would crowd errors out of the message */
         must_copy_text("--no-source-include"), /* the worker's folder is not the client's */
         must_format("--include-path=%s/../include", folder),
         must_format("--include-path=%s/../include/cccl", folder)},
    };
}

static void recipe_free(struct recipe *recipe)
{
    free(recipe->source);
    for (size_t i = 0; i < COUNT_OF(recipe->names); i++)
        free(recipe->names[i]);
    for (size_t i = 0; i < COUNT_OF(recipe->options); i++)
        free(recipe->options[i]);
}

static void put_text(struct bytes *out, const char *text)
{
    must(bytes_append(out, text, strlen(text) + 1));
}

static struct code_hash key_of(const struct nvrtc *nvrtc, const struct recipe *recipe)
{
    struct bytes all = {0};
    must(bytes_append(&all, (int[]){nvrtc->major, nvrtc->minor}, 2 * sizeof(int)));
    put_text(&all, TREADLE_VERSION);
    put_text(&all, recipe->source);
    put_text(&all, recipe->names[0]);
    for (size_t i = 0; i < COUNT_OF(recipe->options); i++)
        put_text(&all, recipe->options[i]);
    struct code_hash key = code_hash_of(bytes_span(&all));
    bytes_free(&all);
    return key;
}

/* ---- Compiling ---- */

/* Turns each "file(12): " into "file:12: ", which editors know, and drops the last line breaks. */
static void tidy_log(char *log)
{
    char *to = log;
    for (const char *from = log; *from;) {
        size_t digits = *from == '(' ? strspn(from + 1, "0123456789") : 0;
        if (digits > 0 && strncmp(from + 1 + digits, "): ", 3) == 0) {
            *to++ = ':';
            to = (char *)memmove(to, from + 1, digits) + digits;
            from += digits + 2;
        }
        *to++ = *from++;
    }
    while (to > log && to[-1] == '\n')
        to--;
    *to = '\0';
}

static bool fail_with_log(const struct nvrtc *nvrtc, nvrtc_program *program, int result,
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
    return false;
}

static int build_image(const struct nvrtc *nvrtc, nvrtc_program *program,
                       const struct recipe *recipe, struct bytes *image)
{
    int result = 0;
    for (size_t i = 0; !result && i < COUNT_OF(recipe->names); i++)
        result = nvrtc->add_name(program, recipe->names[i]);
    if (!result)
        result = nvrtc->compile(program, COUNT_OF(recipe->options),
                                (const char *const *)recipe->options);
    for (size_t i = 0; !result && i < COUNT_OF(recipe->names); i++) {
        const char *symbol;
        if (!(result = nvrtc->lowered_name(program, recipe->names[i], &symbol)))
            put_text(image, symbol);
    }

    size_t size;
    if (result || (result = nvrtc->cubin_size(program, &size)))
        return result;
    must(bytes_reserve(image, size));
    image->size += size;
    return nvrtc->cubin(program, image->data + image->size - size);
}

static bool compile(const struct nvrtc *nvrtc, const struct recipe *recipe, struct bytes *image,
                    struct error *err)
{
    nvrtc_program *program;
    int result =
        nvrtc->create(&program, recipe->source, "kernel", COUNT_OF(headers), headers, header_names);
    if (result)
        return fail(err, TREADLE_FAILED, "NVRTC cannot start, with the code %d", result);
    result = build_image(nvrtc, program, recipe, image);
    bool ok = result == 0 || fail_with_log(nvrtc, program, result, err);
    nvrtc->destroy(&program);
    return ok;
}

/* Such a header may be edited, unlike the toolkit's, and the cache's key does not cover it. */
static bool includes_by_path(const char *source)
{
    for (const char *c = source; (c = strstr(c, "include"));) {
        c += strlen("include");
        c += strspn(c, " \t");
        if ((*c == '"' || *c == '<') && (c[1] == '/' || c[1] == '.'))
            return true;
    }
    return false;
}

static bool obtain_image(const struct kernel_compiler *compiler, const struct recipe *recipe,
                         struct bytes *image, struct error *err)
{
    if (includes_by_path(recipe->source))
        return compile(&compiler->nvrtc, recipe, image, err);
    struct code_hash key = key_of(&compiler->nvrtc, recipe);
    if (kernel_cache_get(compiler->cache, &key, image))
        return true;
    if (!compile(&compiler->nvrtc, recipe, image, err))
        return false;
    kernel_cache_put(compiler->cache, &key, bytes_span(image));
    return true;
}

/* ---- Reading the result ---- */

/* In a symbol, the template argument 34 is spelled "Li34E". */
static bool read_parameters(struct compiled_kernel *kernel, const char *probe_symbol,
                            struct texts names, struct error *err)
{
    size_t count = 0;
    for (const char *c = probe_symbol; (c = strstr(c, "Li")); count++) {
        unsigned long code = strtoul(c += 2, NULL, 10);
        if (count < names.count)
            must(
                vec_push(&kernel->parameters, (struct parameter){must_copy_text(names.items[count]),
                                                                 code % 8, code / 8}));
    }
    if (count != names.count)
        return fail(err, TREADLE_FAILED,
                    "it has %zu parameters, but its source shows %zu; write them out, with no "
                    "macro or #if among them",
                    count, names.count);
    return count <= PARAMETER_LIMIT ||
           fail(err, TREADLE_FAILED, "a kernel may have %d parameters", PARAMETER_LIMIT);
}

static const char *take_text(struct span *image)
{
    const char *text = image->data;
    span_skip(image, strlen(text) + 1);
    return text;
}

static bool compile_message(const struct kernel_compiler *compiler,
                            const struct msg_kernel *message, const char *entry,
                            struct compiled_kernel *kernel, struct error *err)
{
    struct recipe recipe = recipe_for(compiler, message->source, entry);
    struct bytes image = {0}; /* the two symbols, each with its NUL, and then the cubin */
    bool ok = obtain_image(compiler, &recipe, &image, err);
    if (ok) {
        struct span rest = bytes_span(&image);
        kernel->symbol = must_copy_text(take_text(&rest));
        ok = read_parameters(kernel, take_text(&rest), message->parameters, err);
        kernel->cubin = must_copy(rest); /* which also aligns it */
    }
    bytes_free(&image);
    recipe_free(&recipe);
    return ok;
}

bool kernel_compile(const struct kernel_compiler *compiler, struct span code, const char *entry,
                    struct compiled_kernel *kernel, struct error *err)
{
    *kernel = (struct compiled_kernel){0};
    struct decoder decoder = {0};
    struct message message;
    bool ok = message_decode(&decoder, &code, &message, err) &&
              (message.type == MSG_kernel || message_unexpected(&message, err)) &&
              compile_message(compiler, &message.kernel, entry, kernel, err);
    decoder_free(&decoder);
    return ok;
}

void compiled_kernel_free(struct compiled_kernel *kernel)
{
    vec_each(parameter, &kernel->parameters)
        free(parameter->name);
    vec_free(&kernel->parameters);
    free(kernel->symbol);
    span_free(kernel->cubin);
}
