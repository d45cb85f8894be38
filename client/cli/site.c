#include "client/cli/site.h"

#include "common/base/must.h"
#include "common/transport/address.h"

#include <errno.h>
#include <unistd.h>
#include <uv.h>

#define AGREEMENT_TIME (10 * SECOND)

bool site_init(struct site *site, const struct cli *cli, struct error *err)
{
    *site = (struct site){.daemons.folder = site->logs};
    if (!cli_load_settings(cli, PROGRAM_CLIENT, &site->settings, err))
        return false;
    snprintf(site->logs, sizeof site->logs, "%s.logs", site->settings.cluster_file);
    site->launch = (struct launch){.config = cli->config,
                                   .cluster_file = site->settings.cluster_file,
                                   .listen = cli_option(cli, "listen"),
                                   .joins = cli_option(cli, "join") != NULL,
                                   .http = cli_option(cli, "http")};
    return true;
}

void site_free(struct site *site)
{
    if (site->record)
        fclose(site->record);
    vec_free(&site->daemons.list);
    recipe_free(&site->recipe);
    settings_free(&site->settings);
}

bool site_open_record(struct site *site, struct error *err)
{
    struct kept_settings_path spare = kept_settings_path(site->launch.cluster_file, "");
    site->record = record_open(&site->daemons, spare.text, err);
    return site->record != NULL;
}

bool site_is_remote(const struct site *site)
{
    struct cluster_file file;
    union address address;
    struct error ignored;
    if (!cluster_file_read(site->launch.cluster_file, &file, &ignored) ||
        !address_parse(file.address, &address, &ignored))
        return false;
    address_set_port(&address, 0);
    int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    bool is_remote = bind(fd, &address.any, sizeof address) < 0 && errno == EADDRNOTAVAIL;
    close(fd);
    return is_remote;
}

struct values_folder site_values_folder(const struct site *site)
{
    const char *cluster_file = site->launch.cluster_file;
    setting_list list = {0};
    struct error ignored; /* the scheduler has read the same file */
    if (!site_is_remote(site))
        (void)kept_settings_of_scheduler(cluster_file, &list, &ignored);
    const char *state = setting_list_get(&list, "state-dir");

    struct values_folder folder = {.lacks_journal = state && word_equal(state, "none")};
    if (state && !folder.lacks_journal)
        snprintf(folder.text, sizeof folder.text, "%s/values", state);
    else
        snprintf(folder.text, sizeof folder.text, "%s.state/values", cluster_file);
    setting_list_free(&list);
    return folder;
}

/* ---- Starting ---- */

bool site_start(struct site *site, struct daemons *started, uint64_t timeout, struct error *err)
{
    const struct launch *launch = &site->launch;
    struct kept_settings_path path =
        kept_settings_path(launch->cluster_file, KEPT_SETTINGS_SCHEDULER);
    bool starts_scheduler = !launch->joins && !launch->has_scheduler;
    setting_list before = {0};
    if (starts_scheduler && !kept_settings_of_scheduler(launch->cluster_file, &before, err)) {
        setting_list_free(&before);
        return false;
    }

    bool ok = launch_daemons(launch, started, err) &&
              (!site->record || record_add(site->record, started, err)) &&
              launch_await(launch, started, timeout, err);
    if (!ok) {
        daemons_stop(started, ROLE_SCHEDULER);
        struct error ignored; /* the first cause is the one to tell */
        if (starts_scheduler && access(path.text, F_OK) == 0)
            (void)kept_settings_write(path.text, &before, &ignored);
    }
    setting_list_free(&before);
    return ok;
}

bool site_start_detached(struct site *site, uint64_t timeout, struct error *err)
{
    struct daemons started = {.folder = site->logs};
    sigset_t signals = hold_stop_signals();
    bool ok = site_start(site, &started, timeout, err) &&
              recipe_remember(&site->recipe, &site->launch, err);
    if (ok)
        sigprocmask(SIG_UNBLOCK, &signals, NULL);
    else
        daemons_stop(&started, ROLE_SCHEDULER);
    vec_each(daemon, &started.list)
        must(vec_push(&site->daemons.list, *daemon));
    vec_free(&started.list);
    return ok;
}

/* One that does not answer has nothing to wait for. */
static bool agrees(const struct site *site, treadle_client *client)
{
    treadle_cluster *cluster;
    if (treadle_inspect(client, 0, REQUEST_TIMEOUT_MS, &cluster) != TREADLE_OK)
        return true;
    size_t running = 0, ended = 0;
    for (size_t i = 0; i < cluster->worker_count; i++) {
        const struct daemon *daemon = daemons_find(&site->daemons, cluster->workers[i]->name);
        running += daemon && daemon_is_running(daemon);
        ended += daemon && !daemon_is_running(daemon);
    }
    treadle_cluster_free(cluster);
    return ended == 0 && running == daemons_count(&site->daemons, ROLE_WORKER);
}

void site_await_agreement(const struct site *site, treadle_client *client)
{
    uint64_t deadline = time_after(uv_hrtime(), AGREEMENT_TIME);
    while (!agrees(site, client) && uv_hrtime() < deadline)
        uv_sleep(5);
}
