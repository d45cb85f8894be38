/* The assembler's `.incbin` copies the files into the program, so the build needs no extra tool. */
#include "scheduler/web/page.h"

/* Each file's name, extension and content type. A new file of page/ must be added here. */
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
    X(actors, js, "text/javascript")   \
    X(hosts, js, "text/javascript")    \
    X(gpus, js, "text/javascript")     \
    X(links, js, "text/javascript")

/* Embeds each file between the two symbols page_NAME_start and page_NAME_end. */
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
#define X(stem, extension, type)             \
    {.name = #stem "." #extension,           \
     .content_type = type "; charset=utf-8", \
     .start = page_##stem##_start,           \
     .end = page_##stem##_end},
        PAGE_FILES(X)
#undef X
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (strcmp(name, files[i].name) == 0)
            return &files[i];
    }
    return NULL;
}
