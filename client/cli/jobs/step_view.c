/* A job may have a million steps, so an update allocates only for the strings that have changed. */
#include "client/cli/jobs/step_view.h"

#include "common/base/must.h"
#include "proto/messages/step_state.h"

static void set_text(char **field, const char *text)
{
    if (*field && strcmp(*field, text) == 0)
        return;
    free(*field);
    *field = must_copy_text(text);
}

void step_view_update(struct step_view *step, const struct msg_step_info *info)
{
    if (!step->name) {
        step->index = info->step;
        step->name = *info->label ? must_format("%s[%s]", info->stage, info->label)
                                  : must_copy_text(info->stage);
        step->stage_length = strlen(info->stage);
    }
    step->state = (enum step_state)info->state;
    step->tries = info->tries;
    set_text(&step->worker, info->worker);
    step->duration = info->duration;
    set_text(&step->message, info->message);
    step->log_size = info->log_size;
}

void step_view_free(struct step_view *step)
{
    free(step->name);
    free(step->worker);
    free(step->message);
}

static struct span stage_name_of(const struct step_view *step)
{
    return (struct span){step->name, step->stage_length};
}

bool step_view_matches(const struct step_view *step, const char *task)
{
    if (!task || strcmp(step->name, task) == 0)
        return true;
    return span_equal(stage_name_of(step), (struct span){task, strlen(task)});
}

bool step_view_has_same_stage(const struct step_view *step, const struct step_view *other)
{
    return span_equal(stage_name_of(step), stage_name_of(other));
}
