#include "tests/support/main.h"

#include "common/os/file.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* Only for a test that hangs. Nothing is timed. */
enum {
    TIMEOUT_SECONDS = 240
};

static char start[PATH_MAX];
static char root[] = P_tmpdir "/treadle-test-XXXXXX";
static char folder[PATH_MAX];
static int skipped;

/* ---- Folders: a test's own is removed when it passes, so only failures leave logs ---- */

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static int show_and_remove(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    struct bytes log = {0};
    struct error err;
    if (strstr(path, ".log") && file_read(path, MIB, &log, &err))
        printf("---- %s\n%.*s", path + sizeof root, (int)log.size, log.size ? log.data : "");
    bytes_free(&log);
    return remove_entry(path, status, type, walk);
}

static void enter_new_folder(void)
{
    snprintf(folder, sizeof folder, "%s/XXXXXX", root);
    ck_assert_ptr_nonnull(mkdtemp(folder));
    ck_assert_int_eq(chdir(folder), 0);
}

static void remove_folder(void)
{
    ck_assert_int_eq(nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

const char *starting_folder(void)
{
    return start;
}

void write_file(const char *path, const char *text)
{
    int fd = creat(path, 0644);
    ck_assert(file_write_all(fd, (struct span){text, strlen(text)}));
    close(fd);
}

char *read_file(const char *path)
{
    struct bytes contents = {0};
    struct error err;
    ck_assert_msg(file_read(path, 16 * MIB, &contents, &err), "%s", err.message);
    ck_assert(bytes_append(&contents, "", 1));
    return contents.data;
}

/* ---- Suites ---- */

void add_tests(Suite *suite, const char *name, SFun setup, SFun teardown, const TTest *const *tests)
{
    TCase *tcase = tcase_create(name);
    tcase_set_timeout(tcase, TIMEOUT_SECONDS);
    tcase_add_checked_fixture(tcase, enter_new_folder, remove_folder);
    tcase_add_checked_fixture(tcase, setup, teardown);
    for (const char *only = getenv("TEST_ONLY"); *tests; tests++)
        if (!only || strstr((*tests)->name, only))
            tcase_add_test(tcase, *tests);
    suite_add_tcase(suite, tcase);
}

Suite *suite_of(const char *name, const TTest *const *tests)
{
    Suite *suite = suite_create(name);
    add_tests(suite, name, NULL, NULL, tests);
    return suite;
}

void skip_tests(const char *reason, const TTest *const *tests)
{
    for (; *tests; tests++, skipped++)
        printf("skipped %s: %s\n", (*tests)->name, reason);
}

int main(void)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (!getcwd(start, sizeof start) || !mkdtemp(root)) {
        perror(root);
        return EXIT_FAILURE;
    }
    SRunner *runner = srunner_create(test_suite());
    srunner_run_all(runner, CK_SILENT);

    int failed = srunner_ntests_failed(runner);
    TestResult **failures = srunner_failures(runner);
    for (int i = 0; i < failed; i++)
        printf("FAILED %s:%d (%s): %s\n", tr_lfile(failures[i]), tr_lno(failures[i]),
               tr_tcname(failures[i]), tr_msg(failures[i]));
    nftw(root, show_and_remove, 8, FTW_DEPTH | FTW_PHYS);
    printf("%d passed, %d failed, %d skipped\n", srunner_ntests_run(runner) - failed, failed,
           skipped);
    free(failures);
    srunner_free(runner);
    return failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
