/*
 * Tests clusters whose files are on a shared file system, on which locks may fail or hold on one
 * node only. tests/stand_ins/locks.c plays the file system. A node is a host of hosts.h, with a
 * host name and a boot id of its own, and all nodes share the test's folder.
 */
#include "tests/support/cluster.h"
#include "tests/support/detached.h"
#include "tests/support/hosts.h"

#include <stdio.h>
#include <stdlib.h>

#define OWNER_FILES "cluster.yaml.owner and cluster.yaml.state/owner"
#define DELETE_OWNER_FILES "rm cluster.yaml.owner cluster.yaml.state/owner"

/* The values of the stand-in's variables. `locks` may use $node, and is "" for real locks. */
struct file_system {
    const char *mount, *locks;
    const char *scope; /* as `treadle doctor` names it */
};

static const struct file_system weak_file_systems[] = {
    {"lustre rw,noflock", "38", "none"},             /* ENOSYS */
    {"nfs rw,vers=3,local_lock=none", "37", "none"}, /* ENOLCK */
    {"fuse rw", "95", "none"},                       /* EOPNOTSUPP */
    {"fuse rw", "0", "none"},
    {"lustre rw,localflock", "locks-$node", "node"},
    {"nfs rw,nolock,local_lock=all", "locks-$node", "node"},
    {"nfs4 rw,local_lock=flock", "locks-$node", "node"},
    {"gpfs rw", "locks-$node", "node"},
};

static const struct file_system sound_file_systems[] = {
    {"lustre rw,flock", "", "network"},
    {"nfs4 rw,local_lock=none", "", "network"},
    {"ext4 rw", "", "disk"}, /* as for a volume that moves from one container to the next */
};

static const struct file_system *const no_locks = &weak_file_systems[0];
static const struct file_system *const node_locks = &weak_file_systems[4];

/* Writes the script `on`. The command "./on NODE COMMAND..." then runs on that file system. */
static void mount_file_system(const struct file_system *file_system)
{
    char script[PATH_MAX + 1024];
    snprintf(script, sizeof script,
             "#!/bin/sh -e\n"
             "node=$1; shift; mkdir -p locks-$node; locks=%s\n"
             "[ -e boot-$node ] || cat /proc/sys/kernel/random/uuid >boot-$node\n"
             "exec ip netns exec $node unshare -u sh -ec 'hostname $0\n"
             "    mount --bind boot-$0 /proc/sys/kernel/random/boot_id; exec env \"$@\"' $node \\\n"
             "    ASAN_OPTIONS=verify_asan_link_order=0 LD_PRELOAD=%s STAND_IN_MOUNT='%s' \\\n"
             "    ${locks:+STAND_IN_LOCKS=$locks} \"$@\"\n",
             file_system->locks, built("tests/stand_ins/liblocks.so.1").text, file_system->mount);
    write_file("on", script);
    expect(0, "chmod +x on");
}

static struct process *start_on(const char *node)
{
    struct process *process = process_start(
        "scheduler", ARGS("./on", node, "treadle-scheduler", "--listen", "0.0.0.0:7000"), NULL);
    await_log(process, "listening on");
    return process;
}

/* ---- Schedulers ---- */

START_TEST(a_second_scheduler_is_refused_on_any_node)
{
    for (size_t i = 0; i < COUNT_OF(weak_file_systems); i++) {
        mount_file_system(&weak_file_systems[i]);
        struct process *first = start_on("head");
        expect(0, "cp cluster.yaml before");
        expect_text(1, "./on head treadle-scheduler", "is already running");
        expect_text(1, "./on two treadle-scheduler", " on head has it");
        expect_text(1,
                    "./on head treadle-scheduler --cluster-file b --state-dir cluster.yaml.state",
                    "another scheduler is using the state folder");
        expect_text(1, "./on two treadle-scheduler --cluster-file b --state-dir cluster.yaml.state",
                    "another scheduler may be using the state folder");
        expect(0, "cmp cluster.yaml before && ./on two treadle submit -- true");

        /* After a clean stop, any node may follow. */
        ck_assert_int_eq(process_stop(first, SIGTERM), 0);
        ck_assert_int_eq(process_stop(start_on("two"), SIGTERM), 0);
    }
}
END_TEST

/* Starts a scheduler on "head", gives it a job, and kills it. */
static void crash_with_job(const struct file_system *file_system)
{
    expect(0, "rm -rf cluster.yaml*");
    mount_file_system(file_system);
    struct process *process = start_on("head");
    expect(0, "treadle submit --name survivor -- true");
    process_stop(process, SIGKILL);
    expect(0, "[ -s cluster.yaml.state/journal.db-wal ]");
}

static void assert_job_survives_on(const char *node)
{
    struct process *process = start_on(node);
    expect_text(0, "treadle status", "survivor");
    ck_assert_int_eq(process_stop(process, SIGTERM), 0);
}

START_TEST(a_crashed_scheduler_restarts_on_its_node_even_after_a_reboot)
{
    const struct file_system *file_systems[] = {no_locks, node_locks};
    for (size_t i = 0; i < COUNT_OF(file_systems); i++) {
        crash_with_job(file_systems[i]);
        assert_job_survives_on("head");
        crash_with_job(file_systems[i]);
        expect(0, "rm boot-head");
        assert_job_survives_on("head");
    }
}
END_TEST

START_TEST(another_node_follows_a_crash_by_itself_where_locks_prove_it)
{
    for (size_t i = 0; i < COUNT_OF(sound_file_systems); i++) {
        crash_with_job(&sound_file_systems[i]);
        assert_job_survives_on("two");
    }
}
END_TEST

START_TEST(elsewhere_a_person_decides_that_it_has_crashed)
{
    crash_with_job(no_locks);
    expect_text(1, "./on two treadle up --devices cpu", "is down, delete " OWNER_FILES);
    expect(0, DELETE_OWNER_FILES);
    assert_job_survives_on("two");
}
END_TEST

/* A file server's own locks and those of its NFS clients do not meet. */
START_TEST(a_lock_of_another_kind_proves_nothing)
{
    mount_file_system(&(struct file_system){.mount = "ext4 rw", .locks = "locks-$node"});
    start_on("head");
    mount_file_system(&sound_file_systems[1]);
    expect_text(1, "./on two treadle-scheduler", " on head has it");
}
END_TEST

START_TEST(an_owner_file_that_is_cut_short_proves_nothing)
{
    crash_with_job(&sound_file_systems[0]);
    expect_text(1, "truncate -s -1 cluster.yaml.owner; ./on head treadle-scheduler", OWNER_FILES);
    expect_text(1, ": >cluster.yaml.owner; ./on head treadle-scheduler", OWNER_FILES);
}
END_TEST

/*
 * The first scheduler has no client before it is frozen. It would journal that client's departure a
 * moment later, and a write that has begun is finished after the thaw.
 */
START_TEST(a_scheduler_that_was_taken_for_dead_leaves_the_files_alone)
{
    mount_file_system(no_locks);
    struct process *first = start_on("head");
    expect(0, "cp cluster.yaml first.yaml");
    process_freeze(first);
    expect(0, DELETE_OWNER_FILES);
    struct process *second = start_on("two");
    expect(0, "treadle submit --name survivor -- true");
    process_freeze(second);
    expect(0, "cksum cluster.yaml.{owner,state/*,settings/*} >before");

    process_thaw(first);
    expect_text(1, "treadle submit --cluster-file first.yaml -- true", "has lost its journal");
    ck_assert_int_eq(process_stop(first, SIGTERM), 0);
    expect(0, "cksum cluster.yaml.{owner,state/*,settings/*} | diff - before");
    process_stop(second, SIGKILL);
    assert_job_survives_on("two");
}
END_TEST

/* ---- The command ---- */

START_TEST(a_private_cluster_needs_no_locks)
{
    mount_file_system(no_locks);
    expect_text(0, "./on head treadle run --local --devices cpu -- echo hello", "hello");
}
END_TEST

/* The cleanup of detached.h runs under the test's own host name, so these use a trap instead. */
START_TEST(up_and_down_take_turns_and_keep_to_their_own_node)
{
    mount_file_system(no_locks);
    expect(0, "set -e; trap './on two treadle down || :; ./on head treadle down' EXIT\n"
              "./on head true\n"
              "for i in 1 2 3; do\n"
              "    ./on head treadle up --listen 0.0.0.0:7000 --devices cpu & ups+=($!)\n"
              "done\n"
              "for up in ${ups[@]}; do wait $up; done\n"
              "[ $(wc -l <cluster.yaml.logs/head.pids) = 2 ]\n"
              "./on two treadle up --join --devices cpu\n"
              "./on two treadle down | grep -x 'Stopped 1 worker.'\n"
              "./on two treadle run --workers '[cpu0]' -- true");
}
END_TEST

START_TEST(down_keeps_the_settings_of_a_scheduler_on_another_loopback)
{
    mount_file_system(node_locks);
    expect(0, "set -e; trap './on head treadle down' EXIT\n"
              "TREADLE_ENCRYPT=yes ./on head treadle up --devices cpu\n"
              "./on two treadle down\n"
              "grep -q encrypt cluster.yaml.settings/scheduler\n"
              "./on head treadle run -- true");
}
END_TEST

static void assert_doctor_finds(const struct file_system *file_system)
{
    mount_file_system(file_system);
    char expected[128];
    snprintf(expected, sizeof expected, "\"path\":\"cluster.yaml.state\",\"scope\":\"%s\"",
             file_system->scope);
    expect_text(0, "{ ./on head treadle doctor --local --json || :; } | tr -d ' \\n'", expected);
}

START_TEST(doctor_shows_how_far_locks_reach)
{
    for (size_t i = 0; i < COUNT_OF(weak_file_systems); i++)
        assert_doctor_finds(&weak_file_systems[i]);
    expect_text(0, "./on head treadle doctor --local || :", "delete its owner files");
    for (size_t i = 0; i < COUNT_OF(sound_file_systems); i++)
        assert_doctor_finds(&sound_file_systems[i]);
    expect(1, "ls -A | grep -e ^.treadle -e ^cluster");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("shared files");
    const TTest *const *tests =
        TESTS(a_second_scheduler_is_refused_on_any_node,
              a_crashed_scheduler_restarts_on_its_node_even_after_a_reboot,
              another_node_follows_a_crash_by_itself_where_locks_prove_it,
              elsewhere_a_person_decides_that_it_has_crashed, a_lock_of_another_kind_proves_nothing,
              an_owner_file_that_is_cut_short_proves_nothing,
              a_scheduler_that_was_taken_for_dead_leaves_the_files_alone,
              a_private_cluster_needs_no_locks, up_and_down_take_turns_and_keep_to_their_own_node,
              down_keeps_the_settings_of_a_scheduler_on_another_loopback,
              doctor_shows_how_far_locks_reach);
    if (can_make_hosts())
        add_tests(suite, "nodes", set_up_detached_hosts, tear_down_detached, tests);
    else
        skip_tests("it needs network namespaces and iproute2", tests);
    return suite;
}
