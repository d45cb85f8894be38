/* A depth-first walk of the tasks, with a stack of its own, since a chain may be very long. */
#include "client/jobs/reader.h"

#include <stdio.h>

/* Tasks that an error names. */
enum {
    SHOWN_OF_CYCLE = 8
};

enum progress {
    UNSEEN,
    ON_PATH,
    VISITED,
};

struct frame {
    struct task *task;
    size_t next; /* among its `after`, and then its `inputs` */
};

struct walk {
    struct reader *reader;
    enum progress *progress; /* by task */
    VEC(struct frame) path;
};

static enum progress *progress_of(const struct walk *walk, const struct task *task)
{
    return &walk->progress[task - walk->reader->tasks.items];
}

static void enter(struct walk *walk, struct task *task)
{
    *progress_of(walk, task) = ON_PATH;
    must(vec_push(&walk->path, (struct frame){task, 0}));
}

/* The next place where the task names another, or NULL. */
static const struct yaml_node *next_mention(struct frame *frame)
{
    struct nodes after = items_of(&frame->task->values[KEY_AFTER]);
    struct nodes inputs = items_of(&frame->task->values[KEY_INPUTS]);
    if (frame->next < after.count)
        return after.items[frame->next++];
    while (frame->next - after.count < inputs.count) {
        const struct yaml_node *input = inputs.items[frame->next++ - after.count];
        const struct yaml_node *name = input->kind == YAML_MAP ? yaml_get(input, "task") : input;
        if (name)
            return name;
    }
    return NULL;
}

static bool fail_cycle(const struct walk *walk, const struct task *first,
                       const struct yaml_node *mention)
{
    size_t start = 0;
    while (walk->path.items[start].task != first)
        start++;
    size_t length = walk->path.count - start;

    char chain[768] = "";
    size_t size = 0;
    for (size_t i = 0; i < min_u64(length, SHOWN_OF_CYCLE); i++)
        size += snprintf(chain + size, sizeof chain - size, "%.64s -> ",
                         walk->path.items[start + i].task->name);
    if (length > SHOWN_OF_CYCLE)
        snprintf(chain + size, sizeof chain - size, "(%zu more) -> ", length - SHOWN_OF_CYCLE);
    return fail_at(walk->reader, mention, "a cycle, in which each waits for the next: %s%.64s",
                   chain, first->name);
}

static bool advance(struct walk *walk, task_visitor *visit)
{
    struct frame *frame = &walk->path.items[walk->path.count - 1];
    const struct yaml_node *mention = next_mention(frame);
    if (!mention) {
        walk->path.count--;
        *progress_of(walk, frame->task) = VISITED;
        return visit(walk->reader, frame->task);
    }

    struct task *needed = find_task(walk->reader, mention);
    if (!needed && frame->next > items_of(&frame->task->values[KEY_AFTER]).count &&
        strpbrk(mention->text, "./"))
        return fail_at(walk->reader, mention,
                       "no task is named '%.255s'; a file is written as {file: %.255s}",
                       mention->text, mention->text);
    if (!needed)
        return false;
    if (*progress_of(walk, needed) == ON_PATH)
        return fail_cycle(walk, needed, mention);
    if (*progress_of(walk, needed) == UNSEEN)
        enter(walk, needed);
    return true;
}

bool visit_in_order(struct reader *reader, task_visitor *visit)
{
    struct walk walk = {reader, must_alloc(reader->tasks.count * sizeof *walk.progress)};
    bool ok = true;
    for (size_t i = 0; ok && i < reader->tasks.count; i++) {
        if (walk.progress[i] == UNSEEN)
            enter(&walk, &reader->tasks.items[i]);
        while (ok && walk.path.count > 0)
            ok = advance(&walk, visit);
    }
    free(walk.progress);
    vec_free(&walk.path);
    return ok;
}
