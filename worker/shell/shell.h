/*
 * The shell executor: a child of the worker that runs commands, one at a time. It has no device and
 * maps no slab. Being a process of its own, it outlives a killed worker for long enough to end
 * them.
 */
#pragma once

#include "common/must.h"
#include "proto/message.h"

#include <sys/types.h>

/* ---- recipe.c: what to run, and in what surroundings ---- */

typedef VEC(char *) strings;

/* Where commands run. */
struct place {
    char *worker, *device;
};

/* A context and its commands, added up. It owns all its strings. */
struct recipe {
    strings argv, environment; /* each ends with NULL */
    char *folder, *stdout_path, *stderr_path;
    mode_t umask;
    uint64_t try;
};

/* `own` is the worker's environment. Even on failure, the caller ends with recipe_free(). */
bool recipe_read(struct recipe *recipe, struct span context, struct span commands,
                 const struct place *place, char *const *own, struct error *err);
void recipe_free(struct recipe *recipe);

/* ---- capture.c: the end of what a command prints ---- */

struct capture {
    int fd; /* -1 once there can be no more */
    uint64_t skipped;
    size_t size;
    char text[4 * LOG_LIMIT];
};

/* Reads some of what is waiting, and says how much. */
size_t capture_read(struct capture *capture);
/* Reads the rest, and closes the pipe. */
void capture_close(struct capture *capture);
/* Appends a `printed`, if anything has been read since the last. */
void capture_report(struct capture *capture, uint64_t ticket, struct bytes *reports);

/* ---- launch.c: starting a command ---- */

/*
 * It leads a new process group, whose id is in `*leader` before the command runs. `*output` is the
 * pipe that it prints to, unless it has files.
 */
bool launch(const struct recipe *recipe, _Atomic int *leader, int *output, struct error *err);

/* ---- family.c: a command's processes, until the last has gone ---- */

struct family {
    pid_t leader;
    enum {
        FAMILY_GONE,
        FAMILY_RUNNING,
        FAMILY_LINGERING, /* the leader has exited, and others have a moment to follow */
        FAMILY_TERMINATING,
        FAMILY_KILLING,
        FAMILY_ABANDONED, /* some cannot be killed */
    } state;
    uint64_t state_ends;
    struct error failure; /* its status stays TREADLE_OK if the leader exits with 0 */
};

struct family family_of(pid_t leader);
/* Begins to end them all. The command has then failed, unless its leader had exited. */
void family_stop(struct family *family, uint64_t now);
/* Reaps and signals. Returns when to call it again, unless a child ends sooner. */
uint64_t family_tend(struct family *family, uint64_t now);

static inline bool family_is_alive(const struct family *family)
{
    return family->state != FAMILY_GONE && family->state != FAMILY_ABANDONED;
}
