/*
 * Passes on all that a job's commands print, to standard output and standard error. They wait for
 * it, so it must have been submitted as followed. For several tasks, lines start with their names.
 */
#pragma once

#include "client/cli/job_view.h"
#include "client/cli/outlet.h"
#include "common/base/map.h"
#include "proto/messages/streams.h"

struct follower {
    const struct job_view *view;
    struct outlet outlets[STREAM_COUNT];
    bool is_result; /* standard output is a command's data, and not a log for people */
    bool names_lines;
    uint64_t cursor;
    enum stream last_stream;
    struct map sources; /* by step, counted from 1, while they may print more */
    size_t held_bytes;  /* of their lines that have not ended */
    const struct source *within_line[STREAM_COUNT]; /* whose line has been begun there, or NULL */
    bool has_told_obstacle;
    struct error flaw; /* its status is TREADLE_OK unless the output is not what it should be */
};

/* How a job is to be followed, given where this process's output goes. */
enum following following_for_stdio(void);

/* The view must have all the steps before follower_read(). */
struct follower follower_start(const struct job_view *view, bool is_one_command,
                               const volatile sig_atomic_t *is_interrupted);

/* Passes on some of what is waiting, and sets `*has_read` if there was any. */
bool follower_read(struct follower *follower, bool *has_read, struct error *err);
/* Returns once there may be more to read, or after that time. */
void follower_pause(const struct follower *follower, uint64_t time);
/* Call it when the view shows that a step has ended. */
void follower_on_step_ended(struct follower *follower, const struct step *step);

/* Whether standard output refuses what it is given. A reader that has left does not count. */
bool follower_is_refused(const struct follower *follower);

/* Frees it. Fails unless the output has been passed on whole. */
bool follower_end(struct follower *follower, struct error *err);
