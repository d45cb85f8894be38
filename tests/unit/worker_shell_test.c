/* Tests the program treadle-shell with real commands. The test process acts as its worker. */
#include "proto/codec/code.h"
#include "proto/messages/streams.h"
#include "tests/support/process.h"
#include "tests/unit/mailbox.h"
#include "worker/ipc/channel.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define TEXTS(...) \
    ((struct texts){(const char *[]){__VA_ARGS__}, COUNT_OF(((const char *[]){__VA_ARGS__}))})
#define SH(script) .argv = TEXTS("sh", "-c", script)

static struct channel channel;
static pid_t shell; /* 0 once it has exited */
static struct bytes control, work, inbox;
static struct bytes args; /* the `command` messages for the next launch */
static struct mailbox reports;
static uint64_t function_id, launch_id; /* the latest of each */
static char folder[PATH_MAX];

/* What the `printed` messages have said about the last command that was awaited. */
static struct bytes output;
static uint64_t skipped, printed_count;

/* ---- Acting as the worker ---- */

/* Defines the function that later launches use, with a context of these three parts. */
static void define_function(const char *in_folder, struct texts environment, mode_t mask)
{
    struct bytes context = {0};
    require(
        ENCODE(&context, context, .folder = in_folder, .environment = environment, .umask = mask));
    struct code_hash hash = code_hash_of(bytes_span(&context));
    function_id++;
    require(code_encode(&control, &hash, bytes_span(&context)));
    require(
        ENCODE(&control, function, .id = function_id, .name = "f", .hash = code_hash_span(&hash)));
    bytes_free(&context);
}

static void start_shell_on(const char *device)
{
    struct error err;
    require(channel_create(&channel, &err) && getcwd(folder, sizeof folder));
    char parent[16];
    snprintf(parent, sizeof parent, "%d", getpid());
    shell = fork();
    if (shell == 0) {
        /* The descriptors first move out of the way, so that no dup2() overwrites another. */
        int fds[] = {channel.fds.memory, channel.fds.doorbells[WORKER_SIDE],
                     channel.fds.doorbells[EXECUTOR_SIDE]};
        for (int i = 0; i < CHANNEL_FD_COUNT; i++)
            fds[i] = fcntl(fds[i], F_DUPFD, 100);
        for (int i = 0; i < CHANNEL_FD_COUNT; i++)
            dup2(fds[i], FIRST_CHANNEL_FD + i);
        execl(built("bin/treadle-shell").text, "treadle-shell", parent, NULL);
        _exit(EXIT_FAILURE);
    }
    require(ENCODE(&control, start_executor, .device = device, .worker = "w0"));
    define_function(folder, TEXTS("PATH=/usr/bin:/bin"), 022);
}

static void start_shell(void)
{
    setenv("HOSTNAME", "the-workers", true);
    setenv("SLURM_JOB_ID", "2", true);
    setenv("ONLY_THE_WORKERS", "1", true);
    start_shell_on("GPU-1");
}

/* Sends the outboxes, and collects the reports that have arrived. It does not wait. */
static void exchange(void)
{
    if (channel_write(&channel, CONTROL_RING, &control))
        channel_write(&channel, WORK_RING, &work);
    channel_read(&channel, REPORT_RING, &inbox);
    struct span whole = channel_whole_messages(&inbox);
    require(bytes_append(&reports.unread, whole.data, whole.size));
    bytes_consume(&inbox, whole.size);
}

static void await_exit(void)
{
    int status;
    require(waitpid(shell, &status, 0) == shell);
    ck_assert_int_eq(status, 0);
    shell = 0;
}

static void stop_shell(void)
{
    require(ENCODE(&control, retire, ));
    exchange();
    if (shell)
        await_exit();
    channel_close(&channel);
}

static const struct message *next_report(void)
{
    for (;;) {
        exchange();
        const struct message *message = mail_take(&reports, ANY_MESSAGE);
        if (message)
            return message;
        channel_sleep(&channel, 1U << REPORT_RING, NEVER);
    }
}

/* Returns the very next report, which must be of this type. */
static const struct message *expect_report(enum message_type type)
{
    const struct message *message = next_report();
    ck_assert_int_eq(message->type, type);
    return message;
}

/* Skips to the next report of this type, which must come before the command finishes. */
static const struct message *await_report(enum message_type type)
{
    for (;;) {
        const struct message *message = next_report();
        if (message->type == type)
            return message;
        ck_assert_int_ne(message->type, MSG_finished);
    }
}

/* Adds a `command` message with these fields to the next launch. */
#define ADD_COMMAND(...) require(ENCODE(&args, command, __VA_ARGS__))

static void issue(void)
{
    require(ENCODE(&work, run, .function = function_id, .args = bytes_span(&args)));
    args.size = 0;
    launch_id++;
}

/* Adds a last `command` message, and queues the launch. */
#define ISSUE(...) (ADD_COMMAND(__VA_ARGS__), issue())

/* Waits for the oldest command to finish. Returns why it has failed, or "" if it has succeeded. */
static const char *await_end(void)
{
    output.size = skipped = printed_count = 0;
    const struct message *message = next_report();
    for (; message->type != MSG_finished; message = next_report()) {
        if (message->type != MSG_printed)
            continue;
        ck_assert_uint_le(message->printed.text.size, LOG_LIMIT);
        require(bytes_append(&output, message->printed.text.data, message->printed.text.size));
        skipped += message->printed.skipped;
        printed_count++;
    }
    require(bytes_append(&output, "", 1));

    bool has_failed = message->finished.outcome == OUTCOME_FAILED;
    bool has_message = *message->finished.message != '\0';
    ck_assert(has_failed == has_message);
    return message->finished.message;
}

#define FAILURE_OF(...) (ISSUE(__VA_ARGS__), await_end())

/* Waits for the oldest command, which must succeed, and returns what it has printed. */
static const char *await_output(void)
{
    ck_assert_str_eq(await_end(), "");
    return output.data;
}

#define OUTPUT_OF(...) (ISSUE(__VA_ARGS__), await_output())

static void assert_file(const char *path, const char *expected)
{
    char *text = read_file(path);
    ck_assert_str_eq(text, expected);
    free(text);
}

/* ---- Starting ---- */

START_TEST(arguments_are_passed_as_they_are)
{
    ck_assert_str_eq(OUTPUT_OF(.argv = TEXTS("printf", "[%s]", "a b", "", "$HOME;*")),
                     "[a b][][$HOME;*]");
    ck_assert_str_eq(OUTPUT_OF(SH("echo 1; echo 2 >&2; echo 3 >/dev/stdout")), "1\n2\n3\n");
}
END_TEST

START_TEST(the_submitters_folder_path_and_umask_apply)
{
    char inner[PATH_MAX + 8];
    snprintf(inner, sizeof inner, "%s/a b", folder);
    require(mkdir(inner, 0700) == 0 && mkdir("a b/bin", 0700) == 0);
    write_file("a b/bin/mine", "#!/bin/sh\numask; echo \"${PWD##*/}\"\n");
    require(chmod("a b/bin/mine", 0700) == 0);
    define_function(inner, TEXTS("PATH=bin"), 027);
    ck_assert_str_eq(OUTPUT_OF(.argv = TEXTS("mine")), "0027\na b\n");
    write_file("a b/bin/mine", "echo with no first line, as from a shell\n");
    ck_assert_str_eq(OUTPUT_OF(.argv = TEXTS("mine")), "with no first line, as from a shell\n");
    ck_assert_str_eq(FAILURE_OF(.argv = TEXTS("ls")), "cannot run ls: No such file or directory");
}
END_TEST

START_TEST(the_environment_is_the_submitters_except_for_machine_variables)
{
    define_function("/",
                    TEXTS("A=context", "B=context", "HOSTNAME=login", "SLURM_JOB_ID=1",
                          "SLURM_GPUS=8", "SLURM_CONF=mine", "CUDA_VISIBLE_DEVICES=5",
                          "TREADLE_ATTEMPT=9"),
                    0);
    ADD_COMMAND(.argv = TEXTS("false"), .variables = TEXTS("B=stage", "C=stage"), .try = 3);
    const char *listing = OUTPUT_OF(.argv = TEXTS("/usr/bin/env"), .variables = TEXTS("C=a=b"));
    static const char *const expected[] = {
        "A=context\n",
        "B=stage\n",
        "C=a=b\n",
        "HOSTNAME=the-workers\n",
        "SLURM_JOB_ID=2\n",
        "SLURM_CONF=mine\n",
        "TREADLE_ATTEMPT=3\n",
        "CUDA_VISIBLE_DEVICES=GPU-1\n",
        "TREADLE_WORKER=w0\n",
        "PWD=/\n",
    };
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_contains(listing, expected[i]);
    static const char *const absent[] = {"ONLY_THE",  "SLURM_GPUS", "=login",    "ID=1",
                                         "DEVICES=5", "ATTEMPT=9",  "B=context", "C=stage"};
    for (size_t i = 0; i < COUNT_OF(absent); i++)
        ck_assert_msg(!strstr(listing, absent[i]), "%s is there", absent[i]);
}
END_TEST

START_TEST(a_command_sees_only_its_gpus)
{
    const char *script = "echo \"${CUDA_VISIBLE_DEVICES-unset}\"";
    ck_assert_str_eq(OUTPUT_OF(SH(script), .devices = TEXTS("GPU-1", "GPU-7")), "GPU-1,GPU-7\n");
    ck_assert_str_eq(OUTPUT_OF(SH(script), .devices = TEXTS("cpu", "cpu")), "\n");
    stop_shell();
    start_shell_on("cpu");
    ck_assert_str_eq(OUTPUT_OF(SH(script)), "\n");
}
END_TEST

START_TEST(a_failure_is_described)
{
    ck_assert_str_eq(FAILURE_OF(SH("echo why; exit 3")), "exited with status 3");
    ck_assert_str_eq(output.data, "why\n");
    ck_assert_str_eq(FAILURE_OF(SH("ulimit -c 0; kill -SEGV $$")),
                     "killed by SIGSEGV (Segmentation fault)");
    ck_assert_str_eq(FAILURE_OF(SH("kill 0")), "killed by SIGTERM (Terminated)");
    write_file("script", "");
    ck_assert_str_eq(FAILURE_OF(.argv = TEXTS("./script")),
                     "cannot run ./script: Permission denied");
    ck_assert_str_eq(FAILURE_OF(SH(":"), .stderr_path = "script/log"),
                     "cannot write to script/log: Not a directory");
    ck_assert_str_eq(FAILURE_OF(SH(":"), .stdout_path = "script/logs/1"),
                     "cannot make the folder script/logs: Not a directory");
    ck_assert_str_eq(FAILURE_OF(.try = 1), "the command has no program");
    define_function("/no/such", TEXTS("A=1"), 0);
    ck_assert_str_eq(FAILURE_OF(SH(":")),
                     "cannot enter folder /no/such: No such file or directory");
}
END_TEST

START_TEST(a_launch_that_was_taken_back_is_skipped)
{
    ISSUE(SH("touch ran"));
    require(claim_launch(channel_claims(&channel), launch_id, BY_WORKER));
    ISSUE(SH(":"));
    ck_assert_uint_eq(expect_report(MSG_finished)->finished.outcome, OUTCOME_SKIPPED);
    ck_assert_uint_eq(expect_report(MSG_started)->started.attempt, launch_id);
    await_output();
    ck_assert_int_ne(access("ran", F_OK), 0);
}
END_TEST

/* ---- Output ---- */

START_TEST(output_comes_while_the_command_runs)
{
    require(mkfifo("gate", 0600) == 0);
    ISSUE(SH("echo early; cat gate"));
    expect_report(MSG_started);
    ck_assert(span_equal(expect_report(MSG_printed)->printed.text, (struct span){"early\n", 6}));
    write_file("gate", "late");
    ck_assert_str_eq(await_output(), "late");
}
END_TEST

/* The number of bytes that `seq 100000` prints. */
enum {
    SEQ_OUTPUT_SIZE = 588895
};

START_TEST(only_the_end_of_a_large_output_is_kept)
{
    OUTPUT_OF(SH("head -c 200000000 /dev/zero; seq 100000"));
    uint64_t duration = reports.message.finished.duration;
    ck_assert_uint_le(printed_count, duration / (100 * MILLISECOND) + 1);
    ck_assert_uint_eq(skipped + output.size - 1, 200000000 + SEQ_OUTPUT_SIZE);
    const char *end = output.data + output.size - 1;
    ck_assert_str_eq(end - 13, "99999\n100000\n");
    ck_assert_mem_eq(end - LOG_LIMIT, "78\n89079\n", 9);
}
END_TEST

START_TEST(output_files_are_written_whole)
{
    const char *script = "echo out; echo err >&2; echo out >/dev/stdout";
    write_file("both", "stale");
    ck_assert_str_eq(OUTPUT_OF(SH(script), .stdout_path = "both", .stderr_path = "./both"), "");
    assert_file("both", "out\nerr\nout\n");
    ck_assert_str_eq(OUTPUT_OF(SH(script), .stdout_path = "/dev/null"), "err\n");
    ck_assert_str_eq(OUTPUT_OF(SH(script), .stdout_path = "/dev/stdout", .stderr_path = "both"),
                     "out\nout\n");
    assert_file("both", "err\n");
    OUTPUT_OF(SH(script), .stdout_path = "both", .stderr_path = "/dev/stdout");
    assert_file("both", "out\nerr\nout\n");
    ck_assert_int_ne(access(".both.earlier-1", F_OK), 0);

    struct stat file;
    OUTPUT_OF(SH("seq 100000"), .stdout_path = "new//folder/log");
    require(stat("new/folder/log", &file) == 0);
    ck_assert_int_eq(file.st_size, SEQ_OUTPUT_SIZE);
    ck_assert_uint_eq(file.st_mode & 0777, 0644);
}
END_TEST

START_TEST(a_later_attempt_sets_the_earlier_file_aside)
{
    require(mkdir("real", 0700) == 0 && symlink("real/out", "out") == 0);
    for (uint64_t attempt = 1; attempt <= 3; attempt++) {
        OUTPUT_OF(SH("echo $TREADLE_ATTEMPT; echo e >&2"), .stdout_path = "out",
                  .stderr_path = "real/out", .try = attempt);
        if (attempt == 1)
            require(chmod("out", 0600) == 0);
    }
    assert_contains(output.data, "treadle: what was in out is now in /");
    assert_contains(output.data, "/real/.out.earlier-2\n");
    assert_file("real/out", "3\ne\n");
    assert_file("real/.out.earlier-1", "1\ne\n");
    assert_file("real/.out.earlier-2", "2\ne\n");
    struct stat file;
    ck_assert(lstat("out", &file) == 0 && S_ISLNK(file.st_mode));
    ck_assert(stat("out", &file) == 0 && (file.st_mode & 0777) == 0600);
    ck_assert_str_eq(OUTPUT_OF(SH(":"), .stdout_path = "new", .try = 2), "");
}
END_TEST

START_TEST(an_attempt_that_is_still_writing_keeps_its_own_file)
{
    int earlier = open("out", O_WRONLY | O_CREAT | O_APPEND, 0666);
    require(flock(earlier, LOCK_EX) == 0);
    OUTPUT_OF(SH("flock -n out echo unlocked || echo new"), .stdout_path = "out", .try = 1);
    require(write(earlier, "late", 4) == 4 && close(earlier) == 0);
    assert_file("out", "new\n");
    assert_file(".out.earlier-1", "late");

    assert_contains(FAILURE_OF(SH("mv out .out.earlier-2; touch out"), .stdout_path = "out"),
                    "another task has taken over out");
    OUTPUT_OF(SH("mv out final; touch out"), .stdout_path = "out");
}
END_TEST

START_TEST(a_file_that_refuses_output_fails_the_command)
{
    const char *full = "cannot write to /dev/full: No space left on device";
    ck_assert_str_eq(FAILURE_OF(SH("echo lost; true"), .stdout_path = "/dev/full"), full);
    ck_assert_str_eq(FAILURE_OF(SH("while :; do echo >&2; done"), .stderr_path = "/dev/full"),
                     full);
    require(prlimit(shell, RLIMIT_FSIZE, &(struct rlimit){1000, 1000}, NULL) == 0);
    ck_assert_str_eq(FAILURE_OF(SH("seq 1000; true"), .stdout_path = "out"),
                     "cannot write to out: File too large");
    ck_assert_str_eq(OUTPUT_OF(SH("echo next")), "next\n");
}
END_TEST

START_TEST(a_fifo_holds_the_command_back)
{
    require(mkfifo("fifo", 0600) == 0);
    int reader = open("fifo", O_RDONLY | O_NONBLOCK);
    ISSUE(SH("head -c 5000000 /dev/zero"), .stdout_path = "fifo", .try = 2);
    expect_report(MSG_started);
    fcntl(reader, F_SETFL, 0);
    size_t size = 0;
    char text[4096];
    ssize_t count = read(reader, text, sizeof text);
    for (; count > 0; count = read(reader, text, sizeof text))
        size += count;
    ck_assert_uint_eq(size, 5000000);
    await_output();

    ISSUE(SH("yes"), .stdout_path = "fifo");
    expect_report(MSG_started);
    close(reader);
    ck_assert_str_eq(await_end(), "cannot write to fifo: Broken pipe");
}
END_TEST

START_TEST(a_follower_holds_the_command_back)
{
    ISSUE(SH("head -c 9000000 /dev/zero; touch ended"), .following = FOLLOW_APART);
    uint64_t count = 0;
    for (size_t size = 0; size < OUTPUT_WINDOW - PIECE_LIMIT; count++)
        size += await_report(MSG_piece)->piece.text.size;

    /*
     * Only piece 1 is confirmed, because piece 3 comes after a gap. So the repeat starts from piece
     * 2, and the new pieces that arrive before it are no more than the window allows.
     */
    require(ENCODE(&control, piece_taken, .attempt = launch_id, .number = 1) &&
            ENCODE(&control, piece_taken, .attempt = launch_id, .number = 3) &&
            ENCODE(&control, repeat_pieces, ));
    size_t more = 0;
    const struct msg_piece *piece = &await_report(MSG_piece)->piece;
    for (; piece->number > count; piece = &await_report(MSG_piece)->piece)
        more += piece->text.size;
    ck_assert_uint_eq(piece->number, 2);
    ck_assert_uint_le(more, 2 * PIECE_LIMIT);
    ck_assert_int_ne(access("ended", F_OK), 0);

    require(ENCODE(&control, unfollowed, .attempt = launch_id));
    await_output();
    ck_assert_int_eq(access("ended", F_OK), 0);
}
END_TEST

START_TEST(a_command_that_is_stopped_with_output_unread_fails)
{
    ISSUE(SH("echo unread"), .following = FOLLOW_TOGETHER);
    await_report(MSG_exited);
    require(ENCODE(&control, stop, .launch = launch_id));
    ck_assert_str_eq(await_end(), "it was stopped before all of its output was read");
}
END_TEST

START_TEST(nothing_is_lost_while_the_worker_does_not_read)
{
    for (int i = 0; i < 12; i++)
        ISSUE(SH("head -c 60000 /dev/zero; echo >>ran"));
    exchange();
    struct stat file;
    eventually(stat("ran", &file) == 0 && file.st_size > (off_t)(RING_SIZE / 60000));
    for (int i = 0; i < 12; i++) {
        await_output();
        ck_assert_uint_eq(output.size, 60001);
    }
}
END_TEST

/* ---- Ending ---- */

/*
 * A script that starts three processes, and writes their ids to the files a, b and c: a plain
 * child, a child that ignores SIGTERM, and an orphan in a session of its own that ignores SIGTERM
 * too.
 */
#define START_DESCENDANTS                                                                \
    "sleep 600 & echo $! >a; (trap '' TERM; exec sh -c 'echo $$ >b; exec sleep 600') & " \
    "(trap '' TERM; setsid sh -c 'echo $$ >c; exec sleep 600' &); "                      \
    "until [ -s b ] && [ -s c ]; do sleep 0.01; done; "

static void assert_descendants_have_ended(void)
{
    for (char name[] = "a"; *name <= 'c'; name[0]++) {
        char *pid = read_file(name);
        ck_assert_msg(has_ended((pid_t)strtol(pid, NULL, 10)), "%s is still there", name);
        free(pid);
    }
}

static void start_command_with_descendants(void)
{
    ISSUE(SH("trap 'echo goodbye; exit 0' TERM; " START_DESCENDANTS "echo ready; wait"));
    while (next_report()->type != MSG_printed)
        continue;
}

START_TEST(processes_that_a_command_leaves_behind_are_stopped)
{
    assert_contains(OUTPUT_OF(SH(START_DESCENDANTS)), "the command left processes running");
    assert_descendants_have_ended();
}
END_TEST

START_TEST(a_stopped_command_fails_and_keeps_its_final_output)
{
    start_command_with_descendants();
    require(ENCODE(&control, stop, .launch = launch_id));
    ck_assert_str_eq(await_end(), "it was stopped");
    ck_assert_str_eq(output.data, "goodbye\n");
    assert_descendants_have_ended();

    /* Neither a late `stop` for that command nor a SIGTERM to the executor harms the next one. */
    require(mkfifo("gate", 0600) == 0);
    ISSUE(SH("cat gate"));
    expect_report(MSG_started);
    require(ENCODE(&control, stop, .launch = launch_id - 1));
    exchange();
    kill(shell, SIGTERM);
    write_file("gate", "unharmed");
    ck_assert_str_eq(await_output(), "unharmed");
}
END_TEST

START_TEST(a_hangup_ends_the_command_and_starts_no_other)
{
    start_command_with_descendants();
    ISSUE(SH("touch ran"));
    exchange();
    kill(shell, SIGHUP);
    await_exit();
    assert_descendants_have_ended();
    ck_assert(!is_claimed(channel_claims(&channel), launch_id));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("worker_shell");
    add_tests(suite, "worker_shell", start_shell, stop_shell,
              TESTS(arguments_are_passed_as_they_are, the_submitters_folder_path_and_umask_apply,
                    the_environment_is_the_submitters_except_for_machine_variables,
                    a_command_sees_only_its_gpus, a_failure_is_described,
                    a_launch_that_was_taken_back_is_skipped, output_comes_while_the_command_runs,
                    only_the_end_of_a_large_output_is_kept, output_files_are_written_whole,
                    a_later_attempt_sets_the_earlier_file_aside,
                    an_attempt_that_is_still_writing_keeps_its_own_file,
                    a_file_that_refuses_output_fails_the_command, a_fifo_holds_the_command_back,
                    a_follower_holds_the_command_back,
                    a_command_that_is_stopped_with_output_unread_fails,
                    nothing_is_lost_while_the_worker_does_not_read,
                    processes_that_a_command_leaves_behind_are_stopped,
                    a_stopped_command_fails_and_keeps_its_final_output,
                    a_hangup_ends_the_command_and_starts_no_other));
    return suite;
}
