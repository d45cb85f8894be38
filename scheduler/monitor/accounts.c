/* Counts each client's tasks by their functions' names, as a job's are counted by stage. */
#include "scheduler/monitor/records.h"

enum {
    GROUP_LIMIT = 256, /* of one client; its further functions share one more */
    CLOSED_ACCOUNT_LIMIT = 8,
};

static struct account *account_of(struct scheduler *scheduler, struct client *client)
{
    if (client->account)
        return client->account;
    struct account *account = client->account = NEW(struct account);
    account->client = client->peer.id;
    account->name = must_copy_text(client->peer.name);
    account->opened_at = scheduler->now;
    list_init(&account->entry);
    if (!client->job)
        list_push_back(&scheduler->monitor->accounts, &account->entry);
    return account;
}

static struct group *group_named(struct monitor *monitor, struct account *account, const char *name)
{
    vec_each(group, &account->groups)
        if (strncmp((*group)->caption->text, name, STEP_NAME_LIMIT) == 0)
            return *group;
    if (account->groups.count > GROUP_LIMIT)
        return account->groups.items[GROUP_LIMIT];
    struct group *group = NEW(struct group);
    group->caption =
        caption_create(&monitor->timeline, account->groups.count < GROUP_LIMIT ? name : "(others)");
    must(vec_push(&account->groups, group));
    return group;
}

void account_free(struct monitor *monitor, struct account *account)
{
    vec_each(group, &account->groups) {
        caption_release(&monitor->timeline, (*group)->caption);
        free(*group);
    }
    vec_free(&account->groups);
    list_remove(&account->entry);
    free(account->name);
    free(account);
}

void monitor_on_opened(struct scheduler *scheduler, struct task *task)
{
    struct function *function = task->function;
    if (!function)
        return;
    if (!function->group)
        function->group = group_named(scheduler->monitor, account_of(scheduler, task->client),
                                      function->definition.message.name);
    function->group->counts[STEP_WAITING]++;
    function->group->newest = task;
}

static enum step_state outcome_of(const struct task *task)
{
    const struct failure *failure = task->outputs->failure;
    return !failure                               ? STEP_SUCCEEDED
           : failure->status == TREADLE_CANCELLED ? STEP_CANCELLED
           : failure->task == task->id            ? STEP_FAILED
                                                  : STEP_SKIPPED;
}

void monitor_on_concluded(struct scheduler *scheduler, const struct task *task)
{
    if (!task->function)
        return;
    struct group *group = task->function->group;
    enum step_state outcome = outcome_of(task);
    group->counts[STEP_WAITING]--;
    group->counts[outcome]++;
    group->active_at = scheduler->now;
    if (group->newest == task)
        group->newest = NULL;
    scheduler->monitor->outcomes[outcome] += scheduler->phase != PHASE_REPLAYING;
}

/* The tasks that it left unfinished have been cancelled, without their functions. */
void monitor_on_client_removed(struct scheduler *scheduler, struct client *client)
{
    struct monitor *monitor = scheduler->monitor;
    struct account *account = client->account;
    if (!account)
        return;
    if (list_is_empty(&account->entry) || scheduler->phase == PHASE_REPLAYING) {
        account_free(monitor, account);
        return;
    }
    vec_each(group, &account->groups) {
        uint64_t *counts = (*group)->counts;
        monitor->outcomes[STEP_CANCELLED] += counts[STEP_WAITING];
        counts[STEP_CANCELLED] += counts[STEP_WAITING];
        counts[STEP_WAITING] = 0;
    }
    list_move_back(&monitor->closed_accounts, &account->entry);
    if (monitor->closed_count == CLOSED_ACCOUNT_LIMIT)
        account_free(monitor, list_first(&monitor->closed_accounts, struct account, entry));
    else
        monitor->closed_count++;
}

/* NULL for a number that the job has no output of, which only a faulty worker would report. */
static const struct step *step_of_any_run(const struct job *job, uint64_t id)
{
    const struct step *step = job->step_count ? step_making(job, id % (1 << OUTPUT_BITS)) : NULL;
    return step && step < job->steps + job->step_count ? step : NULL;
}

struct task_title task_title(const struct scheduler *scheduler, uint64_t id,
                             const struct caption *caption)
{
    const struct client *owner = client_by_id(scheduler, owner_of_id(id));
    const struct step *step = owner && owner->job ? step_of_any_run(owner->job, id) : NULL;
    struct task_title title = {step ? step->stage->name : caption ? caption->text : ""};
    if (step)
        snprintf(title.text, sizeof title.text, "%s", step_name(step).text);
    else
        snprintf(title.text, sizeof title.text, "%s%s#%lu", title.group, caption ? " " : "",
                 local_part_of_id(id));
    return title;
}
