/*
 * The standing notices. The scheduler reports on each task class by itself, but classes that lack
 * the same thing share one notice, so that the program sees each sentence once.
 */
#include "client/lib/base/notices.h"

#include "client/lib/base/api.h"
#include "client/lib/base/client.h"

#include <stdio.h>

/* The scheduler's text completes a sentence that starts with these words. */
#define SENTENCE_START "a task "

struct notice {
    char *text;         /* such as "waits for a GPU worker" */
    size_t class_count; /* of the task classes to which it applies */
    bool was_read;      /* by treadle_next_notice() */
};

struct notices {
    VEC(struct notice) standing;
    /*
     * A thread may wait for notices for as long as the client lasts. With a condition of its own,
     * it does not wake whenever a future changes.
     */
    pthread_cond_t changed;
};

bool notices_init(treadle_client *client)
{
    client->notices = calloc(1, sizeof *client->notices);
    if (!client->notices)
        return false;
    pthread_cond_init(&client->notices->changed, NULL);
    return true;
}

static void remove_all(struct notices *notices)
{
    vec_each(notice, &notices->standing)
        free(notice->text);
    vec_free(&notices->standing);
}

void notices_free(treadle_client *client)
{
    if (!client->notices)
        return;
    remove_all(client->notices);
    pthread_cond_destroy(&client->notices->changed);
    free(client->notices);
}

/* ---- On the I/O thread ---- */

static struct notice *find_notice(const struct notices *notices, const char *text)
{
    vec_each(notice, &notices->standing)
        if (strcmp(notice->text, text) == 0)
            return notice;
    return NULL;
}

static bool add_class(struct notices *notices, const char *text, struct error *err)
{
    struct notice *existing = find_notice(notices, text);
    if (existing) {
        existing->class_count++;
        return true;
    }

    struct notice notice = {.text = strdup(text), .class_count = 1};
    if (!notice.text || !vec_push(&notices->standing, notice)) {
        free(notice.text);
        return fail_memory(err);
    }
    pthread_cond_broadcast(&notices->changed);
    return true;
}

static void remove_class(struct notices *notices, const char *text)
{
    struct notice *notice = find_notice(notices, text);
    if (!notice)
        return;
    notice->class_count--;
    if (notice->class_count == 0) {
        free(notice->text);
        *notice = notices->standing.items[--notices->standing.count];
    }
}

bool notices_on_unmet_needs(treadle_client *client, const struct msg_unmet_needs *unmet,
                            struct error *err)
{
    if (!unmet->is_over)
        return add_class(client->notices, unmet->lack, err);
    remove_class(client->notices, unmet->lack);
    return true;
}

void notices_on_restart(treadle_client *client)
{
    remove_all(client->notices);
}

void notices_on_session_end(treadle_client *client)
{
    pthread_cond_broadcast(&client->notices->changed);
}

/* ---- On program threads ---- */

void notices_explain_timeout(const treadle_client *client, struct error *err)
{
    const struct notices *notices = client->notices;
    if (notices->standing.count == 0)
        return;
    struct error timeout = *err;
    error_set(err, timeout.status, "%s; " SENTENCE_START "%s", timeout.message,
              notices->standing.items[0].text);
}

static struct notice *first_unread(const struct notices *notices)
{
    vec_each(notice, &notices->standing)
        if (!notice->was_read)
            return notice;
    return NULL;
}

/* Needs the lock. Returns NULL at the deadline, or once the session has ended. */
static struct notice *await_unread(treadle_client *client, uint64_t deadline, struct error *err)
{
    struct timespec until = {(time_t)(deadline / SECOND), (long)(deadline % SECOND)};
    while (client_check_session(client, err)) {
        struct notice *notice = first_unread(client->notices);
        if (notice)
            return notice;
        if (uv_hrtime() >= deadline) {
            error_set(err, TREADLE_TIMEOUT, "there is no notice");
            return NULL;
        }
        pthread_cond_clockwait(&client->notices->changed, &client->lock, CLOCK_MONOTONIC, &until);
    }
    return NULL;
}

treadle_status treadle_next_notice(treadle_client *client, char *text, size_t capacity,
                                   int64_t timeout_ms)
{
    struct error err;
    if (!client_check(client, &err) || !api_require(text, "the place for the text", &err))
        return api_finish(false, &err);

    client_lock(client);
    struct notice *notice = await_unread(client, api_deadline(timeout_ms), &err);
    if (notice) {
        notice->was_read = true;
        snprintf(text, capacity, SENTENCE_START "%s", notice->text);
    }
    client_unlock(client);
    return api_finish(notice != NULL, &err);
}
