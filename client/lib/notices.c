/* What the scheduler says unasked about work that no worker can do. */
#include "client/lib/client.h"

#include <stdio.h>

#define SUBJECT "a task "

void notices_init(treadle_client *client)
{
    pthread_cond_init(&client->notices.changed, NULL);
}

void notices_clear(treadle_client *client)
{
    vec_each(notice, &client->notices.standing)
        free(notice->lack);
    vec_free(&client->notices.standing);
}

void notices_free(treadle_client *client)
{
    notices_clear(client);
    pthread_cond_destroy(&client->notices.changed);
}

static struct notice *find(const struct notices *notices, const char *lack)
{
    vec_each(notice, &notices->standing)
        if (strcmp(notice->lack, lack) == 0)
            return notice;
    return NULL;
}

static bool post(struct notices *notices, const char *lack, struct error *err)
{
    char *copy = strdup(lack);
    if (!copy || !vec_push(&notices->standing, (struct notice){.lack = copy, .kind_count = 1})) {
        free(copy);
        return fail_memory(err);
    }
    pthread_cond_broadcast(&notices->changed);
    return true;
}

bool notice_on_unmet(treadle_client *client, const struct msg_unmet_needs *unmet, struct error *err)
{
    struct notices *notices = &client->notices;
    struct notice *notice = find(notices, unmet->lack);
    if (!notice)
        return unmet->is_over || post(notices, unmet->lack, err);
    if (!unmet->is_over) {
        notice->kind_count++;
    } else if (--notice->kind_count == 0) {
        free(notice->lack);
        *notice = notices->standing.items[--notices->standing.count];
    }
    return true;
}

bool notice_explain_timeout(const treadle_client *client, struct error *err)
{
    if (client->notices.standing.count > 0) {
        struct error bare = *err;
        error_set(err, bare.status, "%s; " SUBJECT "%s", bare.message,
                  client->notices.standing.items->lack);
    }
    return false;
}

static struct notice *first_untaken(const struct notices *notices)
{
    vec_each(notice, &notices->standing)
        if (!notice->is_taken)
            return notice;
    return NULL;
}

/* It has a condition of its own, so that a thread can wait here at no cost to the others. */
static struct notice *await_notice(treadle_client *client, uint64_t deadline, struct error *err)
{
    struct timespec until = {(time_t)(deadline / SECOND), (long)(deadline % SECOND)};
    while (check_session(client, err)) {
        struct notice *notice = first_untaken(&client->notices);
        if (notice ||
            (uv_hrtime() >= deadline && !fail(err, TREADLE_TIMEOUT, "there is no notice")))
            return notice;
        pthread_cond_clockwait(&client->notices.changed, &client->lock, CLOCK_MONOTONIC, &until);
    }
    return NULL;
}

treadle_status treadle_next_notice(treadle_client *client, char *text, size_t capacity,
                                   int64_t timeout_ms)
{
    struct error err;
    if (!check_client(client, &err) || !require(text, "the place for the text", &err))
        return status_of(false, &err);
    lock(client);
    struct notice *notice = await_notice(client, deadline_of(timeout_ms), &err);
    if (notice) {
        notice->is_taken = true;
        snprintf(text, capacity, SUBJECT "%s", notice->lack);
    }
    unlock(client);
    return status_of(notice != NULL, &err);
}
