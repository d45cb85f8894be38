/*
 * A topological sort by depth-first search. It keeps its own stack instead of recursing, since a
 * chain of tasks may be very long. A task that depends on one which is still on the stack closes a
 * cycle.
 */
#include "client/jobs/parse/task_order.h"

#include "common/base/must.h"

#include <stdio.h>

enum {
    CYCLE_NAME_LIMIT = 8 /* how many of a cycle's tasks its error names */
};

enum visit_state {
    UNVISITED,
    ON_STACK,
    VISITED,
};

/* A task on the stack, and how many of its `after` and `inputs` have been followed. */
struct visit {
    const struct job_task *task;
    size_t next_after, next_input;
};

struct task_order {
    const struct reader *reader;
    const struct task_list *list;
    enum visit_state *states; /* by the tasks' positions */
    VEC(struct visit) stack;
    size_t next_root; /* the position from which to look for a task when the stack is empty */
};

struct task_order *task_order_create(const struct reader *reader, const struct task_list *list)
{
    struct task_order *order = NEW(struct task_order);
    order->reader = reader;
    order->list = list;
    order->states = must_alloc(list->all.count * sizeof *order->states);
    return order;
}

void task_order_destroy(struct task_order *order)
{
    free(order->states);
    vec_free(&order->stack);
    free(order);
}

static void push_task(struct task_order *order, const struct job_task *task)
{
    order->states[task->position] = ON_STACK;
    must(vec_push(&order->stack, (struct visit){.task = task}));
}

/* Pushes the first task that has not been visited. Returns false if there is none. */
static bool push_next_root(struct task_order *order)
{
    for (; order->next_root < order->list->all.count; order->next_root++) {
        if (order->states[order->next_root] == UNVISITED) {
            push_task(order, &order->list->all.items[order->next_root]);
            return true;
        }
    }
    return false;
}

/* Returns the next node in which the task names another task, or NULL if none is left. */
static const struct yaml_node *next_dependency(struct visit *visit)
{
    struct node_list after = reader_items(&visit->task->values[KEY_AFTER]);
    if (visit->next_after < after.count)
        return after.items[visit->next_after++];

    struct node_list inputs = reader_items(&visit->task->values[KEY_INPUTS]);
    while (visit->next_input < inputs.count) {
        const struct yaml_node *input = inputs.items[visit->next_input++];
        const struct yaml_node *name = input->kind == YAML_MAP ? yaml_get(input, "task") : input;
        if (name)
            return name;
    }
    return NULL;
}

/* The cycle runs from `first` to the top of the stack, whose task names `first` in `name`. */
static bool fail_cycle(const struct task_order *order, const struct job_task *first,
                       const struct yaml_node *name)
{
    size_t start = 0;
    while (order->stack.items[start].task != first)
        start++;
    size_t task_count = order->stack.count - start;

    char chain[768] = "";
    size_t length = 0;
    for (size_t i = 0; i < min_u64(task_count, CYCLE_NAME_LIMIT); i++)
        length += snprintf(chain + length, sizeof chain - length, "%.64s -> ",
                           order->stack.items[start + i].task->name);
    if (task_count > CYCLE_NAME_LIMIT)
        snprintf(chain + length, sizeof chain - length, "(%zu more) -> ",
                 task_count - CYCLE_NAME_LIMIT);
    return reader_fail(order->reader, name, "a cycle, in which each waits for the next: %s%.64s",
                       chain, first->name);
}

/* Pushes the task that `name` names, unless it has been visited. `visit` is invalid afterwards. */
static bool follow_dependency(struct task_order *order, const struct visit *visit,
                              const struct yaml_node *name)
{
    const struct job_task *dependency = task_list_resolve(order->list, order->reader, name);
    if (!dependency) {
        bool is_input = visit->next_input > 0;
        bool looks_like_path = strpbrk(name->text, "./") != NULL;
        if (is_input && looks_like_path)
            return reader_fail(order->reader, name,
                               "no task is named '%.255s'; a file is written as {file: %.255s}",
                               name->text, name->text);
        return false;
    }

    enum visit_state state = order->states[dependency->position];
    if (state == ON_STACK)
        return fail_cycle(order, dependency, name);
    if (state == UNVISITED)
        push_task(order, dependency);
    return true;
}

bool task_order_next(struct task_order *order, const struct job_task **task)
{
    if (order->stack.count == 0 && !push_next_root(order)) {
        *task = NULL;
        return true;
    }
    for (;;) {
        struct visit *top = &order->stack.items[order->stack.count - 1];
        const struct yaml_node *name = next_dependency(top);
        if (!name) {
            *task = top->task;
            order->states[top->task->position] = VISITED;
            order->stack.count--;
            return true;
        }
        if (!follow_dependency(order, top, name))
            return false;
    }
}
