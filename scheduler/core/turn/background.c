/* Each module keeps its own list of what is left to do. This file only knows which have one. */
#include "scheduler/core/turn/background.h"

#include "scheduler/core/graph/failing.h"
#include "scheduler/core/graph/gc.h"
#include "scheduler/core/graph/lineage.h"
#include "scheduler/core/handlers/departures.h"
#include "scheduler/core/handlers/membership.h"
#include "scheduler/core/jobs/stages.h"
#include "scheduler/core/model/family.h"
#include "scheduler/core/model/group.h"
#include "scheduler/core/model/job.h"
#include "scheduler/core/tasks/completion.h"
#include "scheduler/core/tasks/consumers.h"
#include "scheduler/core/tasks/group_runs.h"

bool background_has_work(const struct scheduler *scheduler)
{
    return membership_has_clients_to_clear(scheduler) || consumers_have_more(scheduler) ||
           failing_has_tasks(scheduler) || !list_is_empty(&scheduler->jobs->due_stages) ||
           !list_is_empty(&scheduler->lineage->forgotten) ||
           !list_is_empty(&scheduler->groups->due) || !list_is_empty(&scheduler->families->due);
}

void background_run_slice(struct scheduler *scheduler)
{
    size_t slice = scheduler->options.slice;
    departures_review(scheduler, slice);
    membership_clear_away(scheduler, slice);
    consumers_notify_more(scheduler);
    group_runs_review(scheduler, slice);
    completion_spread_failures(scheduler, slice);
    stages_run(scheduler, slice);
    gc_clear_forgotten(scheduler, slice);
}

void background_finish(struct scheduler *scheduler)
{
    while (background_has_work(scheduler))
        background_run_slice(scheduler);
}
