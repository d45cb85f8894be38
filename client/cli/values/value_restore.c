/*
 * Each value is put into the cluster as a new buffer. A `restore_name` message then gives that
 * buffer to the name, which the scheduler does only if the name still has the file's stamp.
 */
#include "client/cli/values/value_restore.h"

#include "client/cli/base/cli_error.h"
#include "client/cli/base/control.h"
#include "client/cli/base/stop_signals.h"
#include "client/cli/ui/print.h"
#include "client/cli/values/name_list.h"
#include "client/cli/values/value_file.h"
#include "client/lib/base/future.h"
#include "proto/codec/layout.h"

#include <inttypes.h>

struct restorer {
    treadle_client *client;
    const char *folder;
    size_t worker_count; /* of the workers that could take an upload */

    /* The latest upload, or NULL. Names with the same stamp come together, and share it. */
    treadle_future *upload;
    uint64_t upload_stamp;

    size_t restored_count; /* of names */
};

static bool count_workers(struct restorer *restorer, struct error *err)
{
    treadle_cluster *cluster = control_inspect(restorer->client, err);
    if (!cluster)
        return false;
    restorer->worker_count = 0;
    for (size_t i = 0; i < cluster->worker_count; i++)
        if (strcmp(cluster->workers[i]->state, "draining") != 0)
            restorer->worker_count++;
    treadle_cluster_free(cluster);
    return true;
}

static void release_upload(struct restorer *restorer)
{
    treadle_release(restorer->client, restorer->upload);
    restorer->upload = NULL;
}

/*
 * On success, `restorer->upload` is ready. With no worker a put would wait until its timeout, so
 * that case is refused at once, and the workers are counted again after each failure.
 */
static bool put_value(struct restorer *restorer, const struct value_file *file,
                      const treadle_put_options *options, struct error *err)
{
    if (restorer->worker_count == 0)
        return fail(err, TREADLE_FAILED, "the cluster has no worker for it");
    treadle_client *client = restorer->client;
    treadle_status status =
        treadle_put_with(client, file->data, file->header.size, options, &restorer->upload);
    if (status == TREADLE_OK)
        status = treadle_wait_all(client, &restorer->upload, 1, REQUEST_TIMEOUT_MS);
    if (cli_error_check(status, err))
        return true;

    release_upload(restorer);
    struct error ignored; /* the next request fails for the same reason, and reports it */
    (void)count_workers(restorer, &ignored);
    return false;
}

/* The value goes back to the worker that held it if that is there and has room, or else to any. */
static bool upload_file(struct restorer *restorer, const struct value_file *file, struct error *err)
{
    treadle_layout *layout = NULL;
    if (file->header.layout.size > 0) {
        layout = layout_decode(file->header.layout, err);
        if (!layout)
            return false;
    }
    treadle_put_options options = TREADLE_PUT(.layout = layout, .replicas = file->header.replicas);
    bool ok = false;
    if (*file->header.worker) {
        options.worker = file->header.worker;
        ok = put_value(restorer, file, &options, err);
    }
    if (!ok) {
        options.worker = NULL;
        ok = put_value(restorer, file, &options, err);
    }
    free(layout);
    return ok;
}

static bool ensure_uploaded(struct restorer *restorer, struct value_key key, struct error *err)
{
    if (restorer->upload && restorer->upload_stamp == key.stamp)
        return true;
    release_upload(restorer);
    restorer->upload_stamp = key.stamp;

    struct value_file file;
    bool ok =
        value_file_open(&file, restorer->folder, key, err) && upload_file(restorer, &file, err);
    value_file_close(&file);
    return ok;
}

static bool restore_value(struct restorer *restorer, const struct named_value *value,
                          struct error *err)
{
    if (!ensure_uploaded(restorer, value->key, err))
        return false;
    struct msg_restore_name message = {
        .name = value->name, .stamp = value->key.stamp, .buffer = restorer->upload->id};
    return control_send(restorer->client, MSG_restore_name, &message, err);
}

/* A remade value is replaced too, since running a task again need not give the same bytes. */
static bool needs_restoring(const struct named_value *value)
{
    return !*value->worker || value->is_remade;
}

/* Fails only if a stop signal is pending. */
static bool restore_listed_values(struct restorer *restorer, const struct name_list *list,
                                  struct error *err)
{
    vec_each(value, &list->values) {
        if (!stop_signals_check(err))
            return false;
        if (!needs_restoring(value) || !value_file_exists(restorer->folder, value->key))
            continue;
        struct error cause;
        if (restore_value(restorer, value, &cause))
            restorer->restored_count++;
        else
            print_line(stderr,
                       "treadle: cannot restore '%s': %s. It stays saved, and 'treadle up' here "
                       "tries again",
                       value->name, cause.message);
    }
    return true;
}

static void warn_of_other_journals(const char *folder, uint64_t epoch)
{
    value_entries files = value_file_list(folder);
    size_t count = 0;
    vec_each(file, &files)
        if (file->key.epoch != epoch)
            count++;
    vec_free(&files);
    if (count > 0)
        print_line(stderr,
                   "treadle: %s has %zu value%s of another journal: the files that do not start "
                   "with '%" PRIu64 "-'",
                   folder, count, plural(count), epoch);
}

void value_restore_all(treadle_client *client, const char *folder, FILE *out)
{
    if (!value_file_any_exists(folder))
        return;
    struct error err;
    struct name_list list;
    struct restorer restorer = {.client = client, .folder = folder};
    bool ok = name_list_fetch_and_prune(&list, client, folder, (struct texts){0}, &err);
    ok = ok && count_workers(&restorer, &err);
    ok = ok && restore_listed_values(&restorer, &list, &err);
    release_upload(&restorer);

    /* `restore_name` has no answer, but the scheduler has acted on it once it answers this. */
    ok = ok && count_workers(&restorer, &err);
    if (ok)
        warn_of_other_journals(folder, list.epoch);
    else
        print_line(stderr, "treadle: cannot restore the named values, which stay in %s: %s", folder,
                   err.message);
    if (restorer.restored_count > 0)
        print_line(out, "Restored %zu named value%s.", restorer.restored_count,
                   plural(restorer.restored_count));
    name_list_free(&list);
}
