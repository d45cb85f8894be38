/*
 * Because this process is a subreaper, every orphan of a command becomes its child, even an orphan
 * that has left the command's process group. So every process of the command descends from this
 * one, and when no child is left, nothing is left of the command.
 */
#include "worker/shell/process_tree.h"

#include "common/daemon/daemon.h"
#include "common/os/descendants.h"
#include "worker/ipc/launch.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

_Static_assert(TERMINATING_TIMEOUT + KILLING_TIMEOUT < STOP_TIMEOUT,
               "the worker would kill the executor before it had stopped the command");

/* SIGKILL is sent again and again, because each death may leave new orphans. */
#define KILL_INTERVAL (10 * MILLISECOND)

static void enter_state(struct process_tree *tree, enum process_tree_state state, uint64_t deadline)
{
    tree->state = state;
    tree->state_deadline = deadline;
}

void process_tree_init(struct process_tree *tree, pid_t leader)
{
    *tree = (struct process_tree){.leader = leader};
    enter_state(tree, TREE_RUNNING, NEVER);
}

/* The group is all that can be reached if /proc is of no use. */
static void signal_all(const struct process_tree *tree, int signal_number)
{
    if (descendants_are_visible())
        descendants_signal(signal_number, NULL, NULL);
    else
        kill(-tree->leader, signal_number);
}

void process_tree_stop(struct process_tree *tree, uint64_t now)
{
    if (tree->state == TREE_RUNNING)
        error_set(&tree->failure, TREADLE_FAILED, "it was stopped");
    else if (tree->state == TREE_LINGERING)
        tree->had_leftovers = true;
    else
        return;
    signal_all(tree, SIGTERM);
    enter_state(tree, TREE_TERMINATING, now + TERMINATING_TIMEOUT);
}

static void on_leader_exited(struct process_tree *tree, int wait_status, uint64_t now)
{
    if (wait_status != 0) {
        int exit_status = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 0;
        int signal_number = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
        daemon_describe_exit(&tree->failure, exit_status, signal_number);
        tree->has_met_sigkill = signal_number == SIGKILL || exit_status == 128 + SIGKILL;
    }
    enter_state(tree, TREE_LINGERING, now + LINGERING_TIMEOUT);
}

static void reap_children(struct process_tree *tree, uint64_t now)
{
    for (;;) {
        int wait_status;
        struct rusage usage;
        pid_t child = wait4(-1, &wait_status, WNOHANG, &usage);
        if (child == 0)
            return; /* The children that remain are still running. */
        if (child < 0) {
            enter_state(tree, TREE_GONE, NEVER);
            return;
        }
        tree->peak_bytes = max_u64(tree->peak_bytes, usage.ru_maxrss * KIB);
        if (child == tree->leader && tree->state == TREE_RUNNING)
            on_leader_exited(tree, wait_status, now);
    }
}

static void on_deadline(struct process_tree *tree, uint64_t now)
{
    if (tree->state == TREE_LINGERING)
        process_tree_stop(tree, now);
    else if (tree->state == TREE_TERMINATING)
        enter_state(tree, TREE_KILLING, now + KILLING_TIMEOUT);
    else
        enter_state(tree, TREE_ABANDONED, NEVER);
}

uint64_t process_tree_advance(struct process_tree *tree, uint64_t now)
{
    reap_children(tree, now);
    if (now >= tree->state_deadline)
        on_deadline(tree, now);
    if (tree->state != TREE_KILLING)
        return tree->state_deadline;
    signal_all(tree, SIGKILL);
    return now + KILL_INTERVAL;
}
