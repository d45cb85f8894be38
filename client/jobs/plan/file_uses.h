/*
 * Which files a job's steps read and write. Two paths are the same file if they are equal once they
 * are absolute and have no ".", ".." or doubled slash. Nothing here looks at the disk, so links are
 * not followed. Any number of steps may write /dev/null.
 */
#pragma once

#include "client/jobs/parse/task_list.h"
#include "client/jobs/parse/text_index.h"
#include "proto/codec/message.h"

/* The outputs of the job that hold the contents of one file. */
struct file_loads {
    VEC(uint64_t) outputs;
};

struct file_uses {
    const struct reader *reader;
    const struct task_list *tasks;
    const char *folder;           /* to which paths are relative */
    struct text_index writers;    /* gives the position of the task that writes a file */
    struct text_index read_files; /* gives a position in `loads` */
    VEC(struct file_loads) loads;
};

/* The three arguments must outlive `uses`. */
void file_uses_init(struct file_uses *uses, const struct reader *reader,
                    const struct task_list *tasks, const char *folder);
void file_uses_free(struct file_uses *uses);

bool file_uses_is_same_file(const struct file_uses *uses, const char *left, const char *right);

/* Records that a step of `task` writes a file. Fails, at `node`, if another step writes it too. */
bool file_uses_add_write(struct file_uses *uses, const struct job_task *task,
                         const struct yaml_node *node, const char *path);

/* Records that an output of the job holds the contents of a file. */
void file_uses_add_load(struct file_uses *uses, const char *path, uint64_t output);

/*
 * The outputs so far whose file would be overwritten by writing to `path`. The list is valid until
 * the next load is added.
 */
struct numbers file_uses_overwritten_loads(const struct file_uses *uses, const char *path);
