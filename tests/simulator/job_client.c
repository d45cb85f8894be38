/*
 * A model of the treadle command. It submits its graph as a job, watches it to its end, perhaps
 * cancels it, and runs its failures again once. Of each task's inputs, the second is one that it
 * only comes after.
 */
#include "tests/simulator/world.h"

struct job_client {
    struct party party;
    const struct graph *graph;
    struct bytes outbox;
    uint64_t request, job, since;
    enum message_type question; /* that is waiting for an answer */
    enum step_state *states;
    bool is_cancelled, has_rerun, is_done;
    uint64_t patience;
};

#define SAY(client, ...) must(ENCODE(&(client)->outbox, __VA_ARGS__))

static uint64_t maker_of(const struct graph *graph, uint32_t buffer)
{
    uint64_t index = 0;
    while (graph->plans.items[index].first_output + graph->plans.items[index].output_count <=
           buffer)
        index++;
    return index;
}

static void add_stage(struct job_client *client, const struct plan *plan)
{
    struct task_args args = task_args_for(client->party.world, client->graph, plan, 0);
    struct bytes needs = {0};
    struct msg_submit task = submit_for(plan, &needs);
    uint64_t after = plan->inputs.count > 1 ? maker_of(client->graph, plan->inputs.items[1]) : 0;
    SAY(client, stage, .name = "stage", .after = {&after, plan->inputs.count > 1},
        .function = id_for(client->party.id, plan->function + 1), .output_count = task.output_count,
        .args = DATA(args), .needs = task.needs, .priority = task.priority, .memory = task.memory,
        .retries = task.retries, .time_limit = task.time_limit, .runs_once = task.runs_once);
    bytes_free(&needs);

    uint64_t *inputs = must_alloc(plan->inputs.count * sizeof *inputs);
    size_t count = 0;
    for (size_t i = 0; i < plan->inputs.count; i++)
        if (i != 1)
            inputs[count++] = plan->inputs.items[i];
    SAY(client, step, .inputs = {inputs, count});
    free(inputs);
}

/* They all have the fields of `list_steps`, as far as they go. */
static void ask(struct job_client *client, enum message_type question)
{
    client->question = question;
    must(message_encode(&client->outbox, question,
                        &(struct msg_list_steps){.request = ++client->request,
                                                 .job = client->job,
                                                 .since = client->since}));
    party_send(&client->party, &client->outbox);
}

static void on_poll_due(void *subject, struct span data)
{
    (void)data;
    struct job_client *client = subject;
    bool cancels = !client->is_cancelled && client->graph->leaves_after &&
                   is_unlucky(client->party.world, 300);
    client->is_cancelled |= cancels;
    ask(client, cancels ? MSG_cancel_job : MSG_list_steps);
}

/* ---- Answers ---- */

static void check_step(const struct job_client *client, const struct plan *plan,
                       enum step_state state)
{
    const struct world *world = client->party.world;
    bool must_fail = plan->fails || plan->crashes || plan->is_endless;
    bool may_fail = must_fail || plan->is_flaky || world->scenario->may_run_out ||
                    (plan->runs_once && world->may_lose_data);
    bool has_inputs = true;
    vec_each(input, &plan->inputs)
        has_inputs &= client->states[maker_of(client->graph, *input)] == STEP_SUCCEEDED;
    bool is_fitting =
        (state == STEP_SUCCEEDED && !must_fail && (has_inputs || client->has_rerun)) ||
        (state == STEP_FAILED && may_fail) || (state == STEP_SKIPPED && !has_inputs) ||
        (state == STEP_CANCELLED && client->is_cancelled);
    expect(world, is_fitting, "step %td of job %lu has ended as %d",
           plan - client->graph->plans.items, client->job, state);
}

static void on_job_ended(struct job_client *client)
{
    vec_each(plan, &client->graph->plans)
        check_step(client, plan, client->states[plan - client->graph->plans.items]);
    client->is_done = client->has_rerun;
    client->has_rerun = true;
    if (client->is_done)
        party_leave(&client->party, true);
    else
        ask(client, MSG_rerun_job);
}

static void on_answer(struct job_client *client, struct span answer)
{
    struct world *world = client->party.world;
    struct decoder decoder = {0};
    struct error err;
    bool has_ended = false;
    for (struct message message;
         answer.size > 0 && message_decode(&decoder, &answer, &message, &err);) {
        if (message.type == MSG_job_info) {
            client->job = message.job_info.job;
            has_ended = message.job_info.counts.items[STEP_WAITING] +
                            message.job_info.counts.items[STEP_RUNNING] ==
                        0;
        } else {
            client->states[message.step_info.step] = message.step_info.state;
            client->since = message.step_info.version;
        }
    }
    decoder_free(&decoder);
    if (has_ended && client->question == MSG_list_steps) {
        on_job_ended(client);
    } else {
        client->question = MSG_unknown;
        later(world, client->patience += client->patience / 2, on_poll_due, client, NO_BYTES);
    }
}

static void on_refusal(struct job_client *client, const struct msg_failed *failed)
{
    struct world *world = client->party.world;
    bool is_repeat = client->question == MSG_rerun_job && world->summary.restarts > 0;
    expect(world, is_repeat || world->scenario->journal_outages > 0,
           "a job's request has failed: %s", failed->message);
    expect(world, !client->job || failed->status != TREADLE_NOT_FOUND, "job %lu has been lost",
           client->job);
    client->is_done = !client->job;
    if (client->is_done)
        party_leave(&client->party, true);
    else
        ask(client, MSG_list_steps);
}

static bool on_message(void *context, const struct message *message, struct error *err)
{
    (void)err;
    struct job_client *client = context;
    if (message->type == MSG_ready && message->ready.buffer == client->request)
        on_answer(client, message->ready.value);
    else if (message->type == MSG_failed && message->failed.buffer == client->request)
        on_refusal(client, &message->failed);
    return true;
}

static void receive(struct party *party, struct span messages)
{
    struct error err;
    must(message_each(&party->world->decoder, messages, on_message,
                      CONTAINER_OF(party, struct job_client, party), &err));
}

/* ---- A life ---- */

static void restarted(struct party *party, uint64_t incarnation)
{
    struct job_client *client = CONTAINER_OF(party, struct job_client, party);
    SAY(client, caught_up, .incarnation = incarnation);
    if (client->question)
        ask(client, client->question);
    party_send(party, &client->outbox);
}

static void finish(struct party *party)
{
    struct job_client *client = CONTAINER_OF(party, struct job_client, party);
    expect(party->world, client->is_done, "job %lu has never ended", client->job);
    bytes_free(&client->outbox);
    free(client->states);
    free(client);
}

void job_client_start(struct world *world, const struct graph *graph)
{
    struct job_client *client = NEW(struct job_client);
    *client =
        (struct job_client){{.receive = receive, .restarted = restarted, .finish = finish},
                            graph,
                            .states = must_alloc(graph->plans.count * sizeof(enum step_state)),
                            .patience = MILLISECOND};
    party_join(world, &client->party, PROGRAM_CLIENT, "treadle");
    functions_encode(&client->outbox, client->party.id);
    SAY(client, job_spec, .name = "job");
    vec_each(plan, &graph->plans)
        add_stage(client, plan);
    ask(client, MSG_start_job);
}
