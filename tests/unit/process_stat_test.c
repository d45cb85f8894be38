/* Tests common/os/process_stat.h with real processes. */
#include "common/os/process_stat.h"
#include "tests/support/main.h"

#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t start_sleeper(void)
{
    pid_t pid = fork();
    if (pid == 0)
        for (;;)
            pause();
    return pid;
}

START_TEST(a_process_that_lives_or_has_ended_is_not_exiting)
{
    pid_t pid = start_sleeper();
    ck_assert(!process_is_exiting(pid));
    kill(pid, SIGKILL);
    ck_assert_int_eq(waitid(P_PID, pid, &(siginfo_t){0}, WEXITED | WNOWAIT), 0);
    ck_assert(!process_is_exiting(pid)); /* it is a zombie */
    waitpid(pid, NULL, 0);
    ck_assert(!process_is_exiting(pid));
}
END_TEST

START_TEST(a_name_with_parentheses_and_spaces_shifts_no_field)
{
    struct process_stat plain = process_stat(getpid());
    ck_assert_int_eq(prctl(PR_SET_NAME, "a) T (b) Z 1"), 0);
    struct process_stat renamed = process_stat(getpid());
    ck_assert(renamed.exists && !renamed.is_suspended && !renamed.is_exiting);
    ck_assert_uint_gt(renamed.start_time, 0);
    ck_assert_uint_eq(renamed.start_time, plain.start_time);
}
END_TEST

/* The first process of a PID namespace cannot finish exiting until the others have been reaped. */
START_TEST(a_process_whose_files_have_closed_may_still_be_exiting)
{
    int ends[2];
    ck_assert_int_eq(unshare(CLONE_NEWPID), 0);
    ck_assert_int_eq(pipe(ends), 0);
    pid_t first = start_sleeper();
    close(ends[1]);
    pid_t second = start_sleeper();
    kill(first, SIGKILL);
    ck_assert_int_eq(read(ends[0], &(char){0}, 1), 0);
    ck_assert(process_is_exiting(first));
    waitpid(second, NULL, 0);
    waitpid(first, NULL, 0);
    _exit(0); /* the namespace has ended, so a sanitizer could start no thread to look for leaks */
}
END_TEST

static bool can_make_pid_namespace(void)
{
    int status;
    pid_t child = fork();
    if (child == 0)
        _exit(unshare(CLONE_NEWPID) != 0);
    return waitpid(child, &status, 0) == child && status == 0;
}

Suite *test_suite(void)
{
    Suite *suite =
        suite_of("process_stat", TESTS(a_process_that_lives_or_has_ended_is_not_exiting,
                                       a_name_with_parentheses_and_spaces_shifts_no_field));
    const TTest *const *as_root = TESTS(a_process_whose_files_have_closed_may_still_be_exiting);
    if (can_make_pid_namespace())
        add_tests(suite, "namespace", NULL, NULL, as_root);
    else
        skip_tests("it needs root", as_root);
    return suite;
}
