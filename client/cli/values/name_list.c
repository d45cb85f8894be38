/* The scheduler lists the names in pages. Each request says after which name to go on. */
#include "client/cli/values/name_list.h"

#include "client/cli/base/control.h"
#include "client/cli/base/stop_signals.h"
#include "common/base/must.h"

#include <uv.h>

/* How often a scheduler that is recovering is asked again. */
enum {
    RECOVERY_POLL_MS = 10
};

/* The context for reading the answers to `list_names`. */
struct page_reader {
    struct name_list *list;
    bool is_recovering, has_more; /* according to the latest page */
};

static void add_value(struct name_list *list, const struct msg_name_status *status)
{
    struct named_value value = {
        .name = must_copy_text(status->name),
        .key.stamp = status->stamp,
        .buffer = status->buffer,
        .replicas = status->replicas,
        .worker = must_copy_text(status->worker),
        .is_leaving = status->is_leaving,
        .is_remade = status->is_remade,
    };
    must(vec_push(&list->values, value));
}

static bool on_page_message(void *context, const struct message *message, struct error *err)
{
    struct page_reader *reader = context;
    switch (message->type) {
    case MSG_name_status:
        add_value(reader->list, &message->name_status);
        return true;
    case MSG_names_listed:
        reader->list->epoch = message->names_listed.epoch;
        reader->is_recovering = message->names_listed.is_recovering;
        reader->has_more = message->names_listed.has_more;
        return true;
    default:
        return message_unexpected(message, err);
    }
}

static bool fetch_pages(struct name_list *list, treadle_client *client, struct texts leaving,
                        struct error *err)
{
    struct page_reader reader = {.list = list};
    do {
        if (reader.is_recovering)
            uv_sleep(RECOVERY_POLL_MS);
        if (!stop_signals_check(err))
            return false;
        size_t count = list->values.count;
        struct msg_list_names query = {.after = count > 0 ? list->values.items[count - 1].name : "",
                                       .leaving = leaving};
        if (!control_query(client, MSG_list_names, &query, &query.request, on_page_message, &reader,
                           err))
            return false;
    } while (reader.is_recovering || reader.has_more);

    vec_each(value, &list->values)
        value->key.epoch = list->epoch;
    return true;
}

static int compare_stamps(const void *left, const void *right)
{
    const struct named_value *a = left, *b = right;
    if (a->key.stamp == b->key.stamp)
        return 0;
    return a->key.stamp < b->key.stamp ? -1 : 1;
}

static bool has_stamp(const struct name_list *list, uint64_t stamp)
{
    if (list->values.count == 0)
        return false;
    struct named_value wanted = {.key.stamp = stamp};
    return bsearch(&wanted, list->values.items, list->values.count, sizeof wanted,
                   compare_stamps) != NULL;
}

/*
 * The folder is read before the list is fetched. A name is stamped before its file is begun, so a
 * file's stamp that the later list lacks has gone for good. That holds even while another machine
 * is saving to the same folder.
 */
bool name_list_fetch_and_prune(struct name_list *list, treadle_client *client, const char *folder,
                               struct texts leaving, struct error *err)
{
    *list = (struct name_list){0};
    value_entries files = value_file_list(folder);
    if (!fetch_pages(list, client, leaving, err)) {
        vec_free(&files);
        return false;
    }
    if (list->values.count > 0)
        qsort(list->values.items, list->values.count, sizeof *list->values.items, compare_stamps);

    vec_each(file, &files)
        if (file->key.epoch == list->epoch && !has_stamp(list, file->key.stamp))
            value_file_remove(folder, file);
    vec_free(&files);
    return true;
}

void name_list_free(struct name_list *list)
{
    vec_each(value, &list->values) {
        free(value->name);
        free(value->worker);
    }
    vec_free(&list->values);
}
