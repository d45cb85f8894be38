/*
 * A tool of the build, which writes the parts of the manual that follow from the programs' tables.
 *
 *     manual share FOLDER   writes the man pages and completion scripts there, as in PREFIX/share
 *     manual refresh PAGE   prints a Markdown page with its tables of settings brought up to date
 *
 * Any error ends the process with a message.
 */
#include "common/base/must.h"
#include "common/os/file.h"
#include "tools/manual/completion.h"
#include "tools/manual/man.h"
#include "tools/manual/settings_page.h"
#include "tools/manual/usage.h"

#include <err.h>
#include <limits.h>

#define PAGE_SIZE_LIMIT MIB

enum {
    EXIT_USAGE = 2
};

/* Opens the file at a formatted path for writing, and makes its folders if they are missing. */
PRINTF_LIKE(1) static FILE *create_file(const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    struct error error;
    if (!file_make_folders(path, 0755, &error))
        errx(EXIT_FAILURE, "%s", error.message);
    FILE *file = fopen(path, "w");
    if (!file)
        err(EXIT_FAILURE, "cannot write %s", path);
    return file;
}

static void close_file(FILE *file)
{
    if (ferror(file) || fclose(file) != 0)
        err(EXIT_FAILURE, "cannot write");
}

static void write_man_pages(const char *share, const struct usage *usage)
{
    FILE *file = create_file("%s/man/man1/%s.1", share, usage->program);
    man_write_program_page(file, usage);
    close_file(file);
    for (size_t i = 0; i < usage->subcommand_count; i++) {
        const struct usage *subcommand = &usage->subcommands[i];
        file = create_file("%s/man/man1/%s-%s.1", share, usage->program, subcommand->subcommand);
        man_write_program_page(file, subcommand);
        close_file(file);
    }
}

static void write_completions(const char *share, const struct usage *usage)
{
    FILE *bash = create_file("%s/bash-completion/completions/%s", share, usage->program);
    completion_write_bash(bash, usage);
    close_file(bash);

    FILE *zsh = create_file("%s/zsh/site-functions/_%s", share, usage->program);
    completion_write_zsh(zsh, usage);
    close_file(zsh);

    FILE *fish = create_file("%s/fish/vendor_completions.d/%s.fish", share, usage->program);
    completion_write_fish(fish, usage);
    close_file(fish);
}

static void write_share(const char *share)
{
    const struct usage *programs[] = {usage_of_treadle(), usage_of_daemon(PROGRAM_SCHEDULER),
                                      usage_of_daemon(PROGRAM_WORKER)};
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        write_man_pages(share, programs[i]);
        write_completions(share, programs[i]);
    }
    FILE *file = create_file("%s/man/man5/treadle-config.5", share);
    man_write_config_page(file);
    close_file(file);
}

static void print_refreshed_page(const char *path)
{
    struct bytes page = {0};
    struct error error;
    if (!file_read(path, PAGE_SIZE_LIMIT, &page, &error))
        errx(EXIT_FAILURE, "%s", error.message);
    char *text = must_format("%.*s", (int)page.size, page.data);
    if (!settings_page_refresh(stdout, text, &error))
        errx(EXIT_FAILURE, "%s: %s", path, error.message);
    close_file(stdout);
    free(text);
    bytes_free(&page);
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "share") == 0)
        write_share(argv[2]);
    else if (argc == 3 && strcmp(argv[1], "refresh") == 0)
        print_refreshed_page(argv[2]);
    else
        errx(EXIT_USAGE, "usage: manual share FOLDER | manual refresh PAGE");
    return EXIT_SUCCESS;
}
