/*
 * Other clients may go on naming values meanwhile, so saving works in passes. A pass has the
 * scheduler stamp the names, lists them, and saves each value that is new. Saving is complete when
 * a pass finds nothing new.
 */
#include "client/cli/values/value_save.h"

#include "client/cli/base/cli_error.h"
#include "client/cli/base/control.h"
#include "client/cli/ui/print.h"
#include "client/cli/values/name_list.h"
#include "client/cli/values/value_file.h"
#include "client/lib/base/future.h"
#include "client/lib/base/request.h"
#include "common/base/map.h"
#include "common/base/must.h"
#include "common/text/units.h"
#include "proto/codec/layout.h"

#include <uv.h>

enum {
    PASS_LIMIT = 8
};

struct saver {
    treadle_client *client;
    const char *folder;
    struct texts leaving; /* the workers that will stop; empty if all will */
    struct map finished;  /* a set of stamps: the values that are saved, or are lost */
    bool is_complete;     /* the latest pass has found nothing new */
    size_t saved_count;
    uint64_t saved_size;
};

/* ---- One value ---- */

enum save_outcome {
    SAVE_DONE,
    SAVE_NAME_CHANGED, /* the name has another value than in the list, or none */
    SAVE_FAILED,
};

static void count_as_saved(struct saver *saver, uint64_t size)
{
    saver->saved_count++;
    saver->saved_size += size;
}

/* Counts the value as saved, and returns true, if an earlier command has left an intact file. */
static bool reuse_existing_file(struct saver *saver, struct value_key key)
{
    struct value_file file;
    struct error ignored;
    bool is_intact = value_file_open(&file, saver->folder, key, &ignored);
    if (is_intact)
        count_as_saved(saver, file.header.size);
    value_file_close(&file);
    return is_intact;
}

static bool write_file(struct saver *saver, const struct named_value *value, treadle_future *future,
                       struct error *err)
{
    struct bytes layout = {0};
    if (future->layout && !layout_encode(future->layout, future->size, &layout, err)) {
        bytes_free(&layout);
        return false;
    }
    struct msg_saved_value header = {.size = future->size,
                                     .layout = bytes_span(&layout),
                                     .replicas = value->replicas,
                                     .worker = value->worker};
    bool ok = value_file_write(saver->folder, value->key, header, saver->client, future, err);
    if (ok)
        count_as_saved(saver, future->size);
    bytes_free(&layout);
    return ok;
}

static enum save_outcome download_value(struct saver *saver, const struct named_value *value,
                                        struct error *err)
{
    treadle_future *future = NULL;
    treadle_status status = treadle_lookup(saver->client, value->name, &future, REQUEST_TIMEOUT_MS);
    enum save_outcome outcome;
    if (!cli_error_check(status, err))
        outcome = status == TREADLE_NOT_FOUND ? SAVE_NAME_CHANGED : SAVE_FAILED;
    else if (future_stored_as(future) != value->buffer)
        outcome = SAVE_NAME_CHANGED;
    else
        outcome = write_file(saver, value, future, err) ? SAVE_DONE : SAVE_FAILED;
    treadle_release(saver->client, future);
    return outcome;
}

static bool save_value(struct saver *saver, const struct named_value *value, struct error *err)
{
    enum save_outcome outcome = SAVE_DONE;
    if (!reuse_existing_file(saver, value->key))
        outcome = download_value(saver, value, err);

    if (outcome == SAVE_NAME_CHANGED)
        return true; /* the next pass sees what has become of the name */
    if (outcome == SAVE_FAILED) {
        if (err->status != TREADLE_LOST)
            return fail_within(err, "cannot save '%s'", value->name);
        print_line(stderr, "treadle: '%s' is not there to be saved: %s", value->name, err->message);
    }
    must(map_put(&saver->finished, value->key.stamp, saver)); /* any pointer but NULL will do */
    return true;
}

/* ---- Passes ---- */

/* Has the scheduler stamp each name that has no stamp, and waits until its journal has that. */
static bool stamp_names(treadle_client *client, struct error *err)
{
    struct msg_stamp_names request = {};
    int code = uv_random(NULL, NULL, &request.salt, sizeof request.salt, 0, NULL);
    if (code < 0)
        return fail(err, TREADLE_SYSTEM, "cannot draw a random number: %s", uv_strerror(code));
    treadle_future *answer =
        control_request(client, MSG_stamp_names, &request, &request.request, err);
    if (!answer)
        return false;
    treadle_release(client, answer);
    return true;
}

static bool needs_saving(const struct saver *saver, const struct named_value *value)
{
    if (saver->leaving.count > 0 && !value->is_leaving)
        return false;
    return value->key.stamp == 0 || !map_get(&saver->finished, value->key.stamp);
}

static bool save_listed_values(struct saver *saver, const struct name_list *list, struct error *err)
{
    vec_each(value, &list->values) {
        if (!needs_saving(saver, value))
            continue;
        saver->is_complete = false;
        if (value->key.stamp == 0)
            continue; /* the name is newer than the stamping, so the next pass saves it */
        if (!save_value(saver, value, err))
            return false;
    }
    return true;
}

static bool run_pass(struct saver *saver, struct error *err)
{
    saver->is_complete = true;
    size_t name_count;
    if (!control_count_names(saver->client, &name_count, err))
        return false;
    if (name_count == 0 && !value_file_any_exists(saver->folder))
        return true; /* there is nothing to save, and nothing to prune */
    if (!stamp_names(saver->client, err))
        return false;

    struct name_list list;
    bool ok = name_list_fetch_and_prune(&list, saver->client, saver->folder, saver->leaving, err) &&
              save_listed_values(saver, &list, err);
    name_list_free(&list);
    return ok;
}

/* Runs passes until one finds nothing new, and then prints how much has been saved. */
static bool save_until_complete(struct saver *saver, struct error *err)
{
    for (int pass = 0; pass < PASS_LIMIT; pass++) {
        if (!run_pass(saver, err))
            return false;
        if (!saver->is_complete)
            continue;
        if (saver->saved_count > 0)
            print_line(stdout, "Saved %zu named value%s (%s) in %s.", saver->saved_count,
                       plural(saver->saved_count), format_size(saver->saved_size).text,
                       saver->folder);
        return true;
    }
    return fail(err, TREADLE_FAILED, "values are being named faster than they can be saved");
}

/*
 * Sets `*is_supported` to whether the scheduler's release can save values, and fails if it cannot
 * although it has names. A scheduler skips the messages that it does not know, and answers the
 * others in order. So once the names have been counted, `list_names` has its answer or gets none.
 */
static bool check_scheduler_support(treadle_client *client, bool *is_supported, struct error *err)
{
    struct msg_list_names probe = {};
    treadle_future *answer = request_send(client, MSG_list_names, &probe, &probe.request, err);
    if (!answer)
        return false;
    size_t name_count;
    bool is_counted = control_count_names(client, &name_count, err);
    if (is_counted)
        *is_supported = future_wait(answer, 0, err);
    treadle_release(client, answer);
    if (!is_counted)
        return false;
    if (!*is_supported && name_count > 0)
        return fail(err, TREADLE_UNSUPPORTED,
                    "the scheduler is of a release that cannot save named values");
    return true;
}

bool value_save_all(treadle_client *client, const char *folder, struct error *err)
{
    bool is_supported;
    if (!check_scheduler_support(client, &is_supported, err))
        return false;
    if (!is_supported)
        return true;

    /* One pass runs before the names are frozen, so that a full disk disturbs no other client. */
    struct saver saver = {.client = client, .folder = folder};
    bool ok = run_pass(&saver, err);
    ok = ok && control_send(client, MSG_freeze_names, &(struct msg_freeze_names){}, err);
    ok = ok && save_until_complete(&saver, err);
    map_free(&saver.finished);
    return ok;
}

bool value_save_from_workers(treadle_client *client, const char *folder, struct texts workers,
                             struct error *err)
{
    bool is_supported;
    if (!check_scheduler_support(client, &is_supported, err))
        return false;
    if (!is_supported)
        return true;

    struct saver saver = {.client = client, .folder = folder, .leaving = workers};
    bool ok = save_until_complete(&saver, err);
    map_free(&saver.finished);
    return ok;
}
