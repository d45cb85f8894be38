#include "client/cli/doctor.h"

#include "common/config/settings_table.h"

#include <unistd.h>

#define DEFAULT_TIME_LIMIT (60 * SECOND)

json_t *checkup_add_list(struct checkup *checkup, const char *key)
{
    json_t *list = json_array();
    json_object_set_new(checkup->report, key, list);
    return list;
}

void checkup_add_problem(struct checkup *checkup, const char *cure, const char *format, ...)
{
    struct error problem;
    va_list arguments;
    va_start(arguments, format);
    error_vset(&problem, TREADLE_FAILED, format, arguments);
    va_end(arguments);
    json_array_append_new(
        checkup->problems,
        json_pack("{s:o, s:o}", "problem", json_text(problem.message), "cure", json_text(cure)));
}

bool checkup_expects_tcp(const struct checkup *checkup)
{
    return checkup->scheduler.transport == TRANSPORT_TCP ||
           checkup->scheduler.encrypt == ENCRYPT_EVERYTHING ||
           checkup->worker.transport == TRANSPORT_TCP;
}

/* A cluster file outlives its cluster, so one that was not asked for need not answer. */
static bool expects_cluster(const struct checkup *checkup, const struct cli *cli)
{
    size_t row = setting_find("cluster-file", PROGRAM_WORKER) - setting_table;
    return cli->operands.count > 0 || checkup->worker.origins[row].kind >= ORIGIN_VARIABLE;
}

static bool examine_cluster(struct checkup *checkup, struct cli *cli, uint64_t time_limit,
                            struct error *err)
{
    const char *file = checkup->worker.cluster_file;
    bool is_expected = expects_cluster(checkup, cli);
    tell(checkup, "%s", "");
    fflush(stdout);
    if (is_expected || access(file, F_OK) == 0) {
        if (cli_connect(cli, err))
            return examine_links(checkup, cli, time_limit, err);
        if (is_expected || err->status != TREADLE_UNREACHABLE)
            return false;
    }
    tell(checkup, "No cluster is running on %s, so no link was measured.", file);
    return true;
}

static void conclude(const struct checkup *checkup)
{
    size_t count = json_array_size(checkup->problems);
    if (!checkup->prints)
        print_json(json_incref(checkup->report));
    else if (count == 0)
        puts("\nNo problem found.");
    else
        printf("\n%zu problem%s:\n", count, count == 1 ? "" : "s");
    for (size_t i = 0; i < count; i++) {
        const json_t *entry = json_array_get(checkup->problems, i);
        tell(checkup, "  - %s", json_string_value(json_object_get(entry, "problem")));
        tell(checkup, "    Cure: %s", json_string_value(json_object_get(entry, "cure")));
    }
}

static int examine(struct checkup *checkup, struct cli *cli, uint64_t time_limit)
{
    struct error err;
    checkup->report = json_pack("{s:n}", "cluster");
    checkup->problems = checkup_add_list(checkup, "problems");
    examine_machine(checkup);
    bool ok = cli_option(cli, "local") || examine_cluster(checkup, cli, time_limit, &err);
    if (!ok)
        checkup_add_problem(checkup, "see what 'treadle status' says, or pass --local",
                            "the links were not measured: %s", err.message);
    conclude(checkup);
    int exit_code = json_array_size(checkup->problems) > 0 ? EXIT_FAILED : EXIT_SUCCESS;
    json_decref(checkup->report);
    return ok ? exit_code : cli_fail(&err);
}

static int doctor(struct cli *cli)
{
    struct error err;
    struct checkup checkup = {.prints = !cli->wants_json};
    uint64_t time_limit = DEFAULT_TIME_LIMIT;
    bool ok = cli_duration(cli, "timeout", &time_limit, &err) &&
              cli_load_settings(cli, PROGRAM_SCHEDULER, &checkup.scheduler, &err) &&
              cli_load_settings(cli, PROGRAM_WORKER, &checkup.worker, &err);
    int exit_code = ok ? examine(&checkup, cli, time_limit) : cli_fail(&err);
    settings_free(&checkup.scheduler);
    settings_free(&checkup.worker);
    return exit_code;
}

const struct subcommand doctor_command = {
    .name = "doctor",
    .operands = "[WORKER]...",
    .max_operands = SIZE_MAX,
    .summary = "find out why transfers are slow",
    .description =
        "Shows this machine's GPUs, their links, its network cards, and what its UCX\n"
        "supports. If a cluster is running, measures the links between its workers, or\n"
        "those that are named, and to this client. Exits with 1 if it finds a problem.\n",
    .examples = "  treadle doctor\n"
                "  treadle doctor --local --json\n"
                "  treadle doctor gpu0 gpu5\n",
    .options =
        (const struct cli_option[]){
            {"local", NULL, "look at this machine only"},
            {"timeout", "TIME", "start no measurement after this long (default: 1m)"},
            {0},
        },
    .has_json = true,
    .run = doctor,
};
