/* `treadle drain`, which has a worker finish its tasks, hand over its data, and leave. */
#include "client/cli/base/cli.h"
#include "client/cli/base/cli_error.h"
#include "client/cli/base/control.h"
#include "client/cli/ui/print.h"

static bool announce_actors(treadle_client *client, const char *worker, struct error *err)
{
    treadle_cluster *cluster = control_inspect(client, err);
    if (!cluster)
        return false;
    for (size_t i = 0; i < cluster->actor_count; i++) {
        const treadle_actor_info *actor = cluster->actors[i];
        if (strcmp(actor->worker, worker) == 0)
            print_line(stdout, "%s %s", actor->name, actor->if_drained);
    }
    treadle_cluster_free(cluster);
    return print_flush(err);
}

static int drain_main(struct cli *cli)
{
    struct error err;
    uint64_t timeout = NEVER;
    if (!cli_duration_option(cli, "timeout", &timeout, &err) || !cli_connect_for_control(cli, &err))
        return cli_error_report(&err);

    const char *worker = cli_operand(cli, 0);
    int64_t timeout_ms = timeout == NEVER ? TREADLE_FOREVER : (int64_t)(timeout / MILLISECOND);
    if (!announce_actors(cli->client, worker, &err) ||
        !cli_error_check(treadle_drain(cli->client, worker, timeout_ms), &err))
        return cli_error_report(&err);
    print_line(stdout, "%s has left the cluster", worker);
    return EXIT_SUCCESS;
}

const struct subcommand drain_command = {
    .name = "drain",
    .operands = "WORKER",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "let a worker finish its tasks and leave",
    .description = "Has a worker finish its running tasks, hand its data to others, and exit.\n"
                   "Says what will become of its actors, and waits until it has left.\n"
                   "'treadle status' lists the workers.\n",
    .examples = "  treadle drain gpu3\n",
    .options =
        (const struct subcommand_option[]){
            {"timeout", "TIME", "stop waiting after this long; the draining goes on"},
            {0},
        },
    .run = drain_main,
};
