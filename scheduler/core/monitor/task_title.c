/* A job's task is named after its step, and any other after its function and its number. */
#include "scheduler/core/monitor/task_title.h"

#include "proto/messages/ids.h"
#include "scheduler/core/model/client.h"
#include "scheduler/core/monitor/timeline.h"

#include <stdio.h>

/* Returns NULL unless the id is of a step of a job that is still kept. */
static const struct step *find_step(const struct scheduler *scheduler, uint64_t id)
{
    const struct client *owner = client_by_id(scheduler, owner_of_id(id));
    return owner && owner->job ? step_of_buffer_id(owner->job, id) : NULL;
}

struct task_title task_title(const struct scheduler *scheduler, uint64_t id,
                             const struct label *label)
{
    struct task_title title;
    const struct step *step = find_step(scheduler, id);
    if (step) {
        title.category = step->stage->name;
        snprintf(title.text, sizeof title.text, "%s", step_name(step).text);
    } else if (label) {
        title.category = label->text;
        snprintf(title.text, sizeof title.text, "%s #%lu", label->text, local_part_of_id(id));
    } else {
        title.category = "";
        snprintf(title.text, sizeof title.text, "#%lu", local_part_of_id(id));
    }
    return title;
}

struct task_title task_title_of_interval(const struct scheduler *scheduler,
                                         const struct interval *interval)
{
    struct task_title title = task_title(scheduler, interval->subject, interval_label(interval));
    size_t length = strlen(title.text);
    if (is_attempt(interval->activity) && interval->source &&
        !find_step(scheduler, interval->subject))
        snprintf(title.text + length, sizeof title.text - length, ", rank %d",
                 interval->source - 1);
    return title;
}
