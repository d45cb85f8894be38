#include "client/cli/named_values.h"

#include "client/cli/daemons.h"
#include "client/cli/report.h"
#include "client/cli/value_files.h"
#include "client/lib/client.h"
#include "common/base/must.h"
#include "proto/codec/layout.h"

#include <unistd.h>

enum {
    POLL_MS = 10,
    PASS_LIMIT = 8, /* over the names of a cluster whose clients keep adding to them */
};

/* ---- Asking the scheduler ---- */

/* The names whose values are not inline. It owns their texts. */
struct listing {
    VEC(struct msg_name_status) names;
    struct msg_names_listed end; /* of the last answer */
};

static bool add_to_listing(void *context, const struct message *message, struct error *err)
{
    struct listing *listing = context;
    if (message->type == MSG_names_listed) {
        listing->end = message->names_listed;
        return true;
    }
    if (message->type != MSG_name_status)
        return message_unexpected(message, err);
    struct msg_name_status status = message->name_status;
    status.name = must_copy_text(status.name);
    status.worker = must_copy_text(status.worker);
    must(vec_push(&listing->names, status));
    return true;
}

static uint64_t patience(void)
{
    return deadline_of(REQUEST_TIMEOUT_MS);
}

static bool list_more(treadle_client *client, struct texts leaving, struct listing *listing,
                      struct error *err)
{
    size_t count = listing->names.count;
    struct msg_list_names request = {.after = count ? listing->names.items[count - 1].name : "",
                                     .leaving = leaving};
    treadle_future *answer =
        client_ask(client, MSG_list_names, &request, &request.request, patience(), err);
    struct decoder decoder = {0};
    bool ok = answer && message_each(&decoder, (struct span){answer->value, answer->size},
                                     add_to_listing, listing, err);
    decoder_free(&decoder);
    treadle_release(client, answer);
    return ok;
}

static int compare_stamps(const void *left, const void *right)
{
    uint64_t a = ((const struct msg_name_status *)left)->stamp;
    uint64_t b = ((const struct msg_name_status *)right)->stamp;
    return (a > b) - (a < b);
}

static bool check_uninterrupted(struct error *err)
{
    return !is_stop_pending() || fail(err, TREADLE_CANCELLED, "interrupted");
}

/* In the order of their stamps. The caller ends with listing_free(), even on failure. */
static bool list_names(treadle_client *client, struct texts leaving, struct listing *listing,
                       struct error *err)
{
    *listing = (struct listing){0};
    do {
        if (listing->end.is_recovering)
            uv_sleep(POLL_MS);
        if (!check_uninterrupted(err) || !list_more(client, leaving, listing, err))
            return false;
    } while (listing->end.is_recovering || listing->end.has_more);
    if (listing->names.count > 0)
        qsort(listing->names.items, listing->names.count, sizeof *listing->names.items,
              compare_stamps);
    return true;
}

static void listing_free(struct listing *listing)
{
    vec_each(status, &listing->names) {
        free((char *)status->name);
        free((char *)status->worker);
    }
    vec_free(&listing->names);
}

static struct value_key key_of(const struct listing *listing, const struct msg_name_status *status)
{
    return (struct value_key){listing->end.epoch, status->stamp};
}

static bool stamp_names(treadle_client *client, struct error *err)
{
    struct msg_stamp_names request = {};
    int code = uv_random(NULL, NULL, &request.salt, sizeof request.salt, 0, NULL);
    if (code < 0)
        return fail(err, TREADLE_SYSTEM, "cannot draw a random number: %s", uv_strerror(code));
    treadle_future *answer =
        client_ask(client, MSG_stamp_names, &request, &request.request, patience(), err);
    bool ok = answer != NULL;
    treadle_release(client, answer);
    return ok;
}

static bool tell(treadle_client *client, enum message_type type, const void *body,
                 struct error *err)
{
    struct bytes message = {0};
    must(message_encode(&message, type, body));
    bool ok = client_send(client, bytes_span(&message), err);
    bytes_free(&message);
    return ok;
}

struct census {
    size_t names, takers; /* the second are the workers that an upload could go to */
};

static bool take_census(treadle_client *client, struct census *census, struct error *err)
{
    treadle_cluster *cluster;
    if (!succeeded(treadle_inspect(client, 0, REQUEST_TIMEOUT_MS, &cluster), err))
        return false;
    *census = (struct census){.names = cluster->name_count};
    for (size_t i = 0; i < cluster->worker_count; i++)
        census->takers += strcmp(cluster->workers[i]->state, "draining") != 0;
    treadle_cluster_free(cluster);
    return true;
}

/* ---- Tidying ---- */

/*
 * A name is stamped before its file is begun. So if the folder is read first, a stamp that the
 * listing then lacks has gone for good, even while another host is saving to the same folder.
 */
static bool list_and_tidy(treadle_client *client, const char *folder, struct texts leaving,
                          struct listing *listing, struct error *err)
{
    value_entries entries = value_files_list(folder);
    bool ok = list_names(client, leaving, listing, err);
    vec_each(entry, &entries) {
        struct msg_name_status wanted = {.stamp = entry->key.stamp};
        if (ok && entry->key.epoch == listing->end.epoch &&
            (listing->names.count == 0 ||
             !bsearch(&wanted, listing->names.items, listing->names.count, sizeof wanted,
                      compare_stamps)))
            value_file_remove(folder, entry);
    }
    vec_free(&entries);
    return ok;
}

bool named_values_are_saved(const char *folder)
{
    value_entries entries = value_files_list(folder);
    bool has_any = entries.count > 0;
    vec_free(&entries);
    return has_any;
}

/* ---- Saving ---- */

struct saving {
    treadle_client *client;
    const char *folder;
    struct texts leaving; /* or none, if all workers are */
    struct map settled;   /* the stamps of the values that are saved, or beyond saving */
    size_t count;         /* of those that are saved, and their bytes */
    uint64_t size;
    bool is_complete; /* the last pass has found nothing to do */
};

static void count_as_saved(struct saving *saving, uint64_t size)
{
    saving->count++;
    saving->size += size;
}

static bool is_saved_already(struct saving *saving, struct value_key key)
{
    struct value_file file;
    struct error ignored;
    bool is_whole = value_file_open(&file, saving->folder, key, &ignored);
    if (is_whole)
        count_as_saved(saving, file.header.size);
    value_file_close(&file);
    return is_whole;
}

static bool write_value(struct saving *saving, struct value_key key,
                        const struct msg_name_status *status, treadle_future *future,
                        struct error *err)
{
    struct bytes layout = {0};
    bool ok = !future->layout || layout_encode(future->layout, future->size, &layout, err);
    struct msg_saved_value header = {.size = future->size,
                                     .layout = bytes_span(&layout),
                                     .replicas = status->replicas,
                                     .worker = status->worker};
    ok = ok && value_file_write(saving->folder, key, header, saving->client, future, err);
    if (ok)
        count_as_saved(saving, future->size);
    bytes_free(&layout);
    return ok;
}

static bool is_value_of(const treadle_future *future, uint64_t buffer)
{
    lock(future->client);
    bool is_same = future->stored_as == buffer;
    unlock(future->client);
    return is_same;
}

/* A name that has changed since the listing is left to the next pass. */
static bool save(struct saving *saving, struct value_key key, const struct msg_name_status *status,
                 struct error *err)
{
    treadle_future *future = NULL;
    bool has_changed = false, ok = is_saved_already(saving, key);
    if (!ok &&
        succeeded(treadle_lookup(saving->client, status->name, &future, REQUEST_TIMEOUT_MS), err)) {
        has_changed = !is_value_of(future, status->buffer);
        ok = has_changed || write_value(saving, key, status, future, err);
    } else if (!ok) {
        ok = has_changed = err->status == TREADLE_NOT_FOUND;
    }
    treadle_release(saving->client, future);

    if (!ok && err->status != TREADLE_LOST)
        return fail_within(err, "cannot save '%s'", status->name);
    if (!ok)
        print_line(stderr, "treadle: '%s' is not there to be saved: %s", status->name,
                   err->message);
    if (!has_changed)
        must(map_put(&saving->settled, key.stamp, saving));
    return true;
}

static bool save_pass(struct saving *saving, struct error *err)
{
    struct census census;
    saving->is_complete = true;
    if (!take_census(saving->client, &census, err))
        return false;
    if (census.names == 0 && !named_values_are_saved(saving->folder))
        return true;

    struct listing listing = {0};
    bool ok = stamp_names(saving->client, err) &&
              list_and_tidy(saving->client, saving->folder, saving->leaving, &listing, err);
    vec_each(status, &listing.names) {
        if (!ok || (saving->leaving.count > 0 && !status->is_leaving) ||
            (status->stamp && map_get(&saving->settled, status->stamp)))
            continue;
        saving->is_complete = false;
        ok = !status->stamp || save(saving, key_of(&listing, status), status, err);
    }
    listing_free(&listing);
    return ok;
}

static bool finish_saving(struct saving *saving, bool ok)
{
    if (ok && saving->count > 0)
        print_line(stdout, "Saved %zu named value%s (%s) in %s.", saving->count,
                   plural(saving->count), format_size(saving->size).text, saving->folder);
    map_free(&saving->settled);
    return ok;
}

static bool save_until_complete(struct saving *saving, struct error *err)
{
    for (int pass = 0; pass < PASS_LIMIT; pass++) {
        if (!save_pass(saving, err))
            return false;
        if (saving->is_complete)
            return true;
    }
    return fail(err, TREADLE_FAILED, "values are being named faster than they can be saved");
}

/* A scheduler answers in order, and skips the messages that it does not know. */
static bool check_ability(treadle_client *client, bool *is_able, struct error *err)
{
    struct census census;
    struct msg_list_names request = {};
    treadle_future *answer =
        future_request(client, MSG_list_names, &request, &request.request, err);
    bool ok = answer && take_census(client, &census, err);
    *is_able = ok && future_wait(answer, 0, err);
    treadle_release(client, answer);
    return ok && (*is_able || census.names == 0 ||
                  fail(err, TREADLE_UNSUPPORTED,
                       "the scheduler is of a release that cannot save named values"));
}

/* The bulk is saved before the names are frozen, so that a full disk disturbs no client. */
bool named_values_save_all(treadle_client *client, const char *folder, struct error *err)
{
    bool is_able;
    if (!check_ability(client, &is_able, err))
        return false;
    struct saving saving = {.client = client, .folder = folder};
    return !is_able || finish_saving(&saving, save_pass(&saving, err) &&
                                                  tell(client, MSG_freeze_names,
                                                       &(struct msg_freeze_names){}, err) &&
                                                  save_until_complete(&saving, err));
}

bool named_values_save_from(treadle_client *client, const char *folder, struct texts workers,
                            struct error *err)
{
    bool is_able;
    if (!check_ability(client, &is_able, err))
        return false;
    struct saving saving = {.client = client, .folder = folder, .leaving = workers};
    return !is_able || finish_saving(&saving, save_until_complete(&saving, err));
}

/* ---- Restoring ---- */

struct restoring {
    treadle_client *client;
    const char *folder;
    struct census census; /* taken again after a failure, since an upload waits for a worker */
    treadle_future *copy; /* of the last value that was uploaded, which has that stamp */
    uint64_t stamp;
    size_t count; /* of names */
};

static bool put_on(struct restoring *restoring, const struct value_file *file,
                   treadle_put_options options, struct error *err)
{
    treadle_client *client = restoring->client;
    if (restoring->census.takers == 0)
        return fail(err, TREADLE_FAILED, "the cluster has no worker for it");
    if (succeeded(
            treadle_put_with(client, file->data, file->header.size, &options, &restoring->copy),
            err) &&
        succeeded(treadle_wait_all(client, &restoring->copy, 1, REQUEST_TIMEOUT_MS), err))
        return true;
    treadle_release(client, restoring->copy);
    restoring->copy = NULL;
    struct error ignored; /* the next call fails of the same cause */
    (void)take_census(client, &restoring->census, &ignored);
    return false;
}

/* It goes back to the worker that had it, if that is there and has room. */
static bool upload(struct restoring *restoring, struct value_key key, struct error *err)
{
    treadle_release(restoring->client, restoring->copy);
    restoring->copy = NULL;
    restoring->stamp = key.stamp;

    struct value_file file;
    treadle_layout *layout = NULL;
    bool ok = value_file_open(&file, restoring->folder, key, err) &&
              (file.header.layout.size == 0 || (layout = layout_decode(file.header.layout, err)));
    treadle_put_options anywhere = TREADLE_PUT(.layout = layout, .replicas = file.header.replicas);
    treadle_put_options back = anywhere;
    back.worker = file.header.worker;
    ok = ok && ((*back.worker && put_on(restoring, &file, back, err)) ||
                put_on(restoring, &file, anywhere, err));
    free(layout);
    value_file_close(&file);
    return ok;
}

/* A second run of a task need not give the bytes that the name had. */
static void restore(struct restoring *restoring, struct value_key key,
                    const struct msg_name_status *status)
{
    if ((*status->worker && !status->is_remade) ||
        access(value_path(restoring->folder, key).text, F_OK) < 0)
        return;
    struct error err;
    if (((restoring->copy && restoring->stamp == key.stamp) || upload(restoring, key, &err)) &&
        tell(restoring->client, MSG_restore_name,
             &(struct msg_restore_name){
                 .name = status->name, .stamp = key.stamp, .buffer = restoring->copy->id},
             &err))
        restoring->count++;
    else
        print_line(stderr,
                   "treadle: cannot restore '%s': %s. It stays saved, and 'treadle up' here tries "
                   "again",
                   status->name, err.message);
}

static void report_strays(const char *folder, uint64_t epoch)
{
    value_entries entries = value_files_list(folder);
    size_t count = 0;
    vec_each(entry, &entries)
        count += entry->key.epoch != epoch;
    if (count > 0)
        print_line(stderr,
                   "treadle: %s has %zu value%s of another journal: the files that do not start "
                   "with '%lu-'",
                   folder, count, plural(count), epoch);
    vec_free(&entries);
}

void named_values_restore(treadle_client *client, const char *folder, FILE *news)
{
    if (!named_values_are_saved(folder))
        return;
    struct error err;
    struct listing listing;
    struct restoring restoring = {.client = client, .folder = folder};
    bool ok = list_and_tidy(client, folder, (struct texts){0}, &listing, &err) &&
              take_census(client, &restoring.census, &err);
    vec_each(status, &listing.names)
        if ((ok = ok && check_uninterrupted(&err)))
            restore(&restoring, key_of(&listing, status), status);
    treadle_release(client, restoring.copy);

    /* Once this is answered, the scheduler has dealt with all that came before it. */
    if (ok && take_census(client, &restoring.census, &err))
        report_strays(folder, listing.end.epoch);
    else
        print_line(stderr, "treadle: cannot restore the named values, which stay in %s: %s", folder,
                   err.message);
    if (restoring.count > 0)
        print_line(news, "Restored %zu named value%s.", restoring.count, plural(restoring.count));
    listing_free(&listing);
}
