#include "scheduler/web/page.h"

/* A file's name, its extension, and its type. */
#define PAGE_FILES(X)                  \
    X(index, html, "text/html")        \
    X(icon, svg, "image/svg+xml")      \
    X(style, css, "text/css")          \
    X(main, js, "text/javascript")     \
    X(dom, js, "text/javascript")      \
    X(format, js, "text/javascript")   \
    X(summary, js, "text/javascript")  \
    X(timeline, js, "text/javascript") \
    X(progress, js, "text/javascript") \
    X(workers, js, "text/javascript")  \
    X(links, js, "text/javascript")

#define X(name, extension, type)                                                   \
    __asm__(".pushsection .rodata\n"                                               \
            "page_" #name "_start:\n"                                              \
            ".incbin \"scheduler/web/page/" #name "." #extension "\"\n"            \
            "page_" #name "_end:\n"                                                \
            ".popsection");                                                        \
    __attribute__((visibility("hidden"))) extern const char page_##name##_start[], \
        page_##name##_end[];
PAGE_FILES(X)
#undef X

const struct page_file *page_file_named(const char *name)
{
    static const struct page_file files[] = {
#define X(name, extension, type) \
    {#name "." #extension, type "; charset=utf-8", page_##name##_start, page_##name##_end},
        PAGE_FILES(X)
#undef X
    };
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (strcmp(name, files[i].name) == 0)
            return &files[i];
    return NULL;
}
