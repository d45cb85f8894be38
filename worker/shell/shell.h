/*
 * The shell executor: a child of the worker that runs commands, one at a time. It has no device and
 * maps no slab. Being a process of its own, it outlives a killed worker for long enough to end
 * them.
 */
#pragma once

#include "common/base/must.h"
#include "worker/shell/feed.h"

#include <poll.h>
#include <sys/stat.h>

/* ---- recipe.c: what to run, and in what surroundings ---- */

typedef VEC(char *) strings;

/* Where commands run. */
struct place {
    char *worker, *device;
};

/* A context and its commands, added up. It owns all its strings. */
struct recipe {
    strings argv, environment; /* each ends with NULL */
    char *folder;
    char *paths[STREAM_COUNT]; /* NULL for a stream that goes to no file */
    mode_t umask;
    uint64_t try;
    enum following following;
};

/* `own` is the worker's environment. Even on failure, the caller ends with recipe_free(). */
bool recipe_read(struct recipe *recipe, struct span context, struct span commands,
                 const struct place *place, char *const *own, struct error *err);
void recipe_free(struct recipe *recipe);

/* ---- tail.c: the end of what a command prints, for the scheduler's log ---- */

struct tail {
    struct bytes text;
    uint64_t skipped;
};

void tail_add(struct tail *tail, struct span text);
/* Appends a `printed`, if anything has been added since the last. */
void tail_report(struct tail *tail, uint64_t launch, struct bytes *reports);

/* ---- files.c: the files of `stdout` and `stderr` ---- */

/*
 * Opens one that does not block and, if it is a regular file, is empty. `*earlier` is set if what
 * was there has been kept under that path. Even on failure the caller frees it, and closes `*fd`.
 */
bool file_open_for_try(const char *path, uint64_t try, int *fd, char **earlier, struct error *err);
/* Fails if another try has set the open file aside meanwhile. */
bool file_check_kept(const char *path, int fd, struct error *err);

static inline bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* ---- output.c: from a command's pipes to its files, or else to its tail and its feed ---- */

struct outlet {
    int pipe, file; /* either may be -1 */
    char *path;
    struct bytes unwritten; /* for which the file, a FIFO, has no room yet */
};

struct output {
    struct outlet outlets[STREAM_COUNT];
    struct tail tail;
    struct feed feed;
    struct error failure; /* its status stays TREADLE_OK while the files take all */
};

void output_init(struct output *output);
/* Even on failure, the caller closes those of the command's `ends` that have been set. */
bool output_open(struct output *output, const struct recipe *recipe, uint64_t launch,
                 int ends[static STREAM_COUNT], struct error *err);
/* What to poll for, before output_move(). That is nothing while the command has to wait. */
struct pollfd output_interest(const struct output *output, enum stream stream);
void output_move(struct output *output, enum stream stream);
/* Adds a line of our own to what the command has printed. */
void output_remark(struct output *output, const char *line);
/* Takes the rest of a command that has ended. */
void output_drain(struct output *output);
/* Whether its files and its follower have all that has been read. */
bool output_is_delivered(const struct output *output);
/* Makes it ready for the next command. Fails if a file has not taken all that it was given. */
bool output_close(struct output *output, struct error *err);

/* ---- spawn.c: starting a command ---- */

/*
 * It leads a new process group, whose id is in `*leader` before the command runs. Even on failure,
 * the caller ends with output_close().
 */
bool spawn_command(const struct recipe *recipe, uint64_t launch, struct output *output,
                   _Atomic int *leader, struct error *err);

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
    bool has_left_others; /* the leader has exited, and they had to be stopped */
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
