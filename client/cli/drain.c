#include "client/cli/cli.h"

static int drain(struct cli *cli)
{
    struct error err;
    uint64_t timeout = NEVER;
    const char *worker = cli->operands.items[0];
    if (!cli_duration(cli, "timeout", &timeout, &err) || !cli_connect_for_control(cli, &err))
        return cli_fail(&err);
    int64_t timeout_ms = timeout == NEVER ? TREADLE_FOREVER : (int64_t)(timeout / MILLISECOND);
    if (!succeeded(treadle_drain(cli->client, worker, timeout_ms), &err))
        return cli_fail(&err);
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
                   "Waits until it has left. 'treadle status' lists the workers.\n",
    .examples = "  treadle drain gpu3\n",
    .options =
        (const struct cli_option[]){
            {"timeout", "TIME", "stop waiting after this long; the draining goes on"},
            {0},
        },
    .run = drain,
};
