/*
 * The main() of every test program. It runs the suite, prints each failure and the logs that failed
 * tests have left, and ends with the line "N passed, N failed, N skipped", which tests/run reads.
 */
#include "tests/support/main.h"

#include "common/os/file.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* This limit is only there to end a test that hangs. No test depends on how long it takes. */
enum {
    TIMEOUT_SECONDS = 240
};

static char start_folder[PATH_MAX];
static char root_folder[] = P_tmpdir "/treadle-test-XXXXXX"; /* holds the tests' folders */
static char test_folder[PATH_MAX];
static int skipped;

/* ---- Folders. A test that passes removes its own, so only failed tests leave logs. ---- */

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static int print_log_and_remove(const char *path, const struct stat *status, int type,
                                struct FTW *walk)
{
    struct bytes log = {0};
    struct error err;
    if (strstr(path, ".log") && file_read(path, MIB, &log, &err))
        printf("---- %s\n%.*s", path + sizeof root_folder, (int)log.size, log.size ? log.data : "");
    bytes_free(&log);
    return remove_entry(path, status, type, walk);
}

static void enter_new_folder(void)
{
    snprintf(test_folder, sizeof test_folder, "%s/XXXXXX", root_folder);
    ck_assert_ptr_nonnull(mkdtemp(test_folder));
    ck_assert_int_eq(chdir(test_folder), 0);
}

static void remove_folder(void)
{
    ck_assert_int_eq(nftw(test_folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

const char *starting_folder(void)
{
    return start_folder;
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
    const char *only = getenv("TEST_ONLY");
    for (; *tests; tests++)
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
    if (!getcwd(start_folder, sizeof start_folder) || !mkdtemp(root_folder)) {
        perror(root_folder);
        return EXIT_FAILURE;
    }
    SRunner *runner = srunner_create(test_suite());
    srunner_run_all(runner, CK_SILENT);

    int failed = srunner_ntests_failed(runner);
    TestResult **failures = srunner_failures(runner);
    for (int i = 0; i < failed; i++)
        printf("FAILED %s:%d (%s): %s\n", tr_lfile(failures[i]), tr_lno(failures[i]),
               tr_tcname(failures[i]), tr_msg(failures[i]));
    nftw(root_folder, print_log_and_remove, 8, FTW_DEPTH | FTW_PHYS);
    printf("%d passed, %d failed, %d skipped\n", srunner_ntests_run(runner) - failed, failed,
           skipped);
    free(failures);
    srunner_free(runner);
    return failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
