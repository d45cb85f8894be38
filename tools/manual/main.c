/*
 * manual share FOLDER   writes the man pages and the completion there, as under PREFIX/share
 * manual refresh PAGE   prints that page with its tables of settings brought up to date
 */
#include "common/base/must.h"
#include "common/os/file.h"
#include "tools/manual/manual.h"

#include <err.h>
#include <limits.h>

PRINTF_LIKE(1) static FILE *create(const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    struct error failure;
    if (!file_make_folders(path, 0755, &failure))
        errx(EXIT_FAILURE, "%s", failure.message);
    FILE *file = fopen(path, "w");
    if (!file)
        err(EXIT_FAILURE, "cannot write %s", path);
    return file;
}

static void finish(FILE *file)
{
    if (ferror(file) || fclose(file) != 0)
        err(EXIT_FAILURE, "cannot write");
}

static void write_to(FILE *file, void (*write)(FILE *, const struct usage *),
                     const struct usage *usage)
{
    write(file, usage);
    finish(file);
}

static void write_program(const char *share, const struct usage *usage)
{
    const char *name = usage->program;
    write_to(create("%s/man/man1/%s.1", share, name), write_man_page, usage);
    for (size_t i = 0; i < usage->subcommand_count; i++) {
        const struct usage *part = &usage->subcommands[i];
        write_to(create("%s/man/man1/%s-%s.1", share, name, part->subcommand), write_man_page,
                 part);
    }
    write_to(create("%s/bash-completion/completions/%s", share, name), write_bash_completion,
             usage);
    write_to(create("%s/zsh/site-functions/_%s", share, name), write_zsh_completion, usage);
    write_to(create("%s/fish/vendor_completions.d/%s.fish", share, name), write_fish_completion,
             usage);
}

static void write_share(const char *share)
{
    write_program(share, usage_of_treadle());
    write_program(share, usage_of_daemon(PROGRAM_SCHEDULER));
    write_program(share, usage_of_daemon(PROGRAM_WORKER));
    FILE *file = create("%s/man/man5/treadle-config.5", share);
    write_config_man_page(file);
    finish(file);
}

static void refresh(const char *path)
{
    struct bytes page = {0};
    struct error error;
    if (!file_read(path, MIB, &page, &error))
        errx(EXIT_FAILURE, "%s", error.message);
    char *text = must_format("%.*s", (int)page.size, (const char *)page.data);
    if (!refresh_settings_page(stdout, text, &error))
        errx(EXIT_FAILURE, "%s: %s", path, error.message);
    finish(stdout);
    free(text);
    bytes_free(&page);
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "share") == 0)
        write_share(argv[2]);
    else if (argc == 3 && strcmp(argv[1], "refresh") == 0)
        refresh(argv[2]);
    else
        errx(2, "usage: manual share FOLDER | manual refresh PAGE");
    return EXIT_SUCCESS;
}
