/* Tests which variables a task inherits from its submitter and from its worker. */
#include "tests/support/cluster.h"
#include "tests/support/shell.h"
#include "tests/unit/require.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* For each launcher, the variables by which libraries recognise its ranks. */
static const char *const rank_variables[] = {
    "SLURM_PROCID=3",
    "SLURM_LOCALID=1",
    "SLURM_NODEID=1",
    "SLURM_NTASKS=4",
    "SLURM_NPROCS=4",
    "SLURM_NTASKS_PER_NODE=2",
    "SLURM_STEP_ID=0",
    "SLURM_STEP_NODELIST=a",
    "SLURM_CPU_BIND=mask_cpu:0x2",
    "PMI_RANK=3",
    "PMI_SIZE=4",
    "PMI_FD=9",
    "PMIX_NAMESPACE=job",
    "PMIX_RANK=3",
    "PMIX_SERVER_URI4=server",
    "OMPI_COMM_WORLD_SIZE=4",
    "OMPI_MCA_orte_hnp_uri=x",
    "OMPI_MCA_ess=^singleton",
    "MV2_COMM_WORLD_SIZE=4",
    "TORCHELASTIC_RUN_ID=x",
    "RANK=3",
    "LOCAL_RANK=1",
    "WORLD_SIZE=4",
    "MASTER_ADDR=a",
};

static void put(const char *variable)
{
    require(putenv((char *)variable) == 0);
}

static void become_rank(void)
{
    for (size_t i = 0; i < COUNT_OF(rank_variables); i++)
        put(rank_variables[i]);
}

/* Makes a folder in the test's own, and sets `name` to it. Returns the line that `env` prints. */
static const char *put_new_folder(const char *name, const char *folder)
{
    static char line[PATH_MAX + 64];
    char path[PATH_MAX];
    require(mkdir(folder, 0700) == 0 && realpath(folder, path));
    setenv(name, path, true);
    snprintf(line, sizeof line, "%s=%s", name, path);
    return line;
}

/* ---- Listings, which have a newline before and after each variable, and last until the next */

static char listing[64 * KIB];

static void read_listing(const char *path)
{
    FILE *file = fopen(path, "r");
    require(file);
    size_t size = fread(listing + 1, 1, sizeof listing - 2, file) + 1;
    fclose(file);
    for (size_t i = 0; i < size; i++)
        if (i == 0 || listing[i] == '\0')
            listing[i] = '\n';
    listing[size] = '\0';
}

/* Submits a command from this process's environment. `env` is the task's key of that name. */
static void list_commands_variables(const char *env)
{
    char job[256];
    snprintf(job, sizeof job, "tasks: [{run: [env], stdout: listing, env: %s}]", env);
    write_file("job.yaml", job);
    struct process *run =
        process_start("run", ARGS(built("bin/treadle").text, "run", "job.yaml"), NULL);
    ck_assert_msg(process_wait(run) == 0, "%.1500s", process_log(run));
    read_listing("listing");
}

static void list_executors_variables(void)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/environ", (int)whereabouts_on("w0").executor);
    read_listing(path);
}

static bool is_listed(const char *text, const char *ending)
{
    char line[PATH_MAX + 64];
    snprintf(line, sizeof line, "\n%s%s", text, ending);
    return strstr(listing, line) != NULL;
}

#define assert_has(variable) ck_assert_msg(is_listed(variable, "\n"), "%s is missing", variable)
#define assert_lacks(prefix) ck_assert_msg(!is_listed(prefix, ""), "%s is there", prefix)

static void assert_is_no_rank(void)
{
    for (size_t i = 0; i < COUNT_OF(rank_variables); i++)
        assert_lacks(rank_variables[i]);
}

/* ---- Ranks ---- */

START_TEST(a_task_has_its_workers_allocation_but_not_its_rank)
{
    become_rank();
    static const char *const allocation[] = {"SLURM_JOB_ID=7", "SLURM_CPUS_PER_TASK=2",
                                             "SLURM_NODELIST=a,b", "SLURM_TASKS_PER_NODE=2(x2)"};
    for (size_t i = 0; i < COUNT_OF(allocation); i++)
        put(allocation[i]);
    start_cluster(1, NULL);

    list_executors_variables();
    assert_is_no_rank();
    for (size_t i = 0; i < COUNT_OF(allocation); i++)
        assert_has(allocation[i]);
    list_commands_variables("{}");
    assert_is_no_rank();
    for (size_t i = 0; i < COUNT_OF(allocation); i++)
        assert_has(allocation[i]);
}
END_TEST

START_TEST(a_command_does_not_have_its_submitters_rank)
{
    start_cluster(1, NULL);
    become_rank();
    list_commands_variables("{}");
    assert_is_no_rank();
}
END_TEST

START_TEST(what_the_user_sets_stays)
{
    start_cluster(1, NULL);
    static const char *const own[] = {
        "RANK=8",      "MASTER_PORT=1234", "OMPI_MCA_pml=ucx", "PMIX_MCA_gds=hash",
        "PMI_DEBUG=1", "TEMP=/not/yet",    "TMP=/dev/null"};
    for (size_t i = 0; i < COUNT_OF(own); i++)
        put(own[i]);
    list_commands_variables("{SLURM_NTASKS: 2, PMI_RANK: 1, TMPDIR: /not/yet}");
    for (size_t i = 0; i < COUNT_OF(own); i++)
        assert_has(own[i]);
    assert_has("SLURM_NTASKS=2");
    assert_has("PMI_RANK=1");
    assert_has("TMPDIR=/not/yet");
}
END_TEST

/* ---- Thread counts ---- */

START_TEST(a_task_without_a_gpu_has_one_thread)
{
    unsetenv("OMP_NUM_THREADS");
    start_cluster(1, ARGS("--device", "cpu"));
    list_executors_variables();
    assert_has("OMP_NUM_THREADS=1");
    list_commands_variables("{}");
    assert_has("OMP_NUM_THREADS=1");
    assert_has("NUMBA_NUM_THREADS=1");
}
END_TEST

START_TEST(a_users_thread_counts_stay)
{
    put("OMP_NUM_THREADS=7");
    start_cluster(1, ARGS("--device", "cpu"));
    list_executors_variables();
    assert_has("OMP_NUM_THREADS=7");
    assert_lacks("NUMBA_NUM_THREADS=");

    unsetenv("OMP_NUM_THREADS");
    list_commands_variables("{NUMBA_NUM_THREADS: 9}");
    assert_has("NUMBA_NUM_THREADS=9");
    assert_has("OMP_NUM_THREADS=1");
}
END_TEST

START_TEST(the_thread_counts_of_a_task_do_not_pass_to_those_that_it_submits)
{
    put("TREADLE_THREADS=4");
    put("OMP_NUM_THREADS=4");
    put("NUMBA_NUM_THREADS=9");
    start_cluster(1, ARGS("--device", "cpu"));
    list_executors_variables();
    assert_has("OMP_NUM_THREADS=1");
    list_commands_variables("{}");
    assert_has("OMP_NUM_THREADS=1");
    assert_has("NUMBA_NUM_THREADS=9");
}
END_TEST

START_TEST(a_command_is_told_its_cores_whatever_its_submitter_had)
{
    start_cluster(1, ARGS("--device", "cpu", "--host-cpus", "8"));
    put("TREADLE_CPUS=5");
    put("OMP_NUM_THREADS=7");
    expect_text(0, "treadle run --cpus 3 -- sh -c 'echo \"[$TREADLE_CPUS]\"'", "[3]");
    expect_text(0, "treadle run -- sh -c 'echo \"[$TREADLE_CPUS]\"'", "[1]");
}
END_TEST

/* ---- Paths ---- */

START_TEST(a_command_gets_the_workers_folder_unless_the_submitters_is_usable)
{
    const char *workers_folder = put_new_folder("TMPDIR", "workers");
    start_cluster(1, NULL);

    unsetenv("TMPDIR");
    list_commands_variables("{}");
    assert_has(workers_folder);

    /*
     * A command may remove the folder that it takes for its own, so it must not get a shared one.
     */
    static const char *const unusable[] = {"TMPDIR=/no/such/folder", "TMPDIR=/dev/null"};
    for (size_t i = 0; i < COUNT_OF(unusable); i++) {
        put(unusable[i]);
        list_commands_variables("{}");
        ck_assert(is_listed(workers_folder, "/treadle-tmp-"));
    }

    const char *submitters_folder = put_new_folder("TMPDIR", "submitters");
    list_commands_variables("{}");
    assert_has(submitters_folder);
}
END_TEST

START_TEST(a_link_is_not_taken_for_the_spare_folder)
{
    put_new_folder("TMPDIR", "workers");
    char spare[64];
    snprintf(spare, sizeof spare, "workers/treadle-tmp-%u", geteuid());
    require(symlink("..", spare) == 0);
    start_cluster(1, NULL);
    put("TMPDIR=/no/such/folder");
    list_commands_variables("{}");
    assert_has("TMPDIR=/no/such/folder");
}
END_TEST

static void assert_paths_are_repaired(void)
{
    ck_assert(is_listed("TMPDIR=/tmp", "/treadle-tmp-"));
    assert_lacks("XDG_RUNTIME_DIR=");
    assert_lacks("SLURM_CONF=");
}

START_TEST(no_task_gets_a_path_that_its_machine_lacks)
{
    put("TMPDIR=/no/such/folder");
    put("XDG_RUNTIME_DIR=/no/such/folder");
    put("SLURM_CONF=/no/such/file");
    start_cluster(1, NULL);
    list_executors_variables();
    assert_paths_are_repaired();
    list_commands_variables("{}");
    assert_paths_are_repaired();
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("environment");
    add_tcp_cluster_tests(
        suite, TESTS(a_task_has_its_workers_allocation_but_not_its_rank,
                     a_command_does_not_have_its_submitters_rank, what_the_user_sets_stays,
                     a_task_without_a_gpu_has_one_thread, a_users_thread_counts_stay,
                     the_thread_counts_of_a_task_do_not_pass_to_those_that_it_submits,
                     a_command_is_told_its_cores_whatever_its_submitter_had,
                     a_command_gets_the_workers_folder_unless_the_submitters_is_usable,
                     a_link_is_not_taken_for_the_spare_folder,
                     no_task_gets_a_path_that_its_machine_lacks));
    return suite;
}
