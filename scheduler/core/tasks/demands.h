/*
 * Tells a client when no worker of the cluster could ever run some class of its tasks, and tells it
 * again when that is over. Without this, such tasks would wait in silence.
 */
#pragma once

#include "common/base/base.h"

#include <stdio.h>

struct demands;
struct needs;
struct scheduler;
struct task_class;
struct worker;

struct demands *demands_create(void);
void demands_destroy(struct demands *demands);

/* A task of that class has been opened, or is being concluded. */
void demands_add(struct scheduler *scheduler, struct task_class *task_class);
void demands_remove(struct scheduler *scheduler, struct task_class *task_class);

void demands_on_worker_joined(struct scheduler *scheduler, const struct worker *worker);
void demands_on_worker_left(struct scheduler *scheduler);

/* Reviews the classes that are due for it. It runs at the end of a turn. */
void demands_run(struct scheduler *scheduler);

/* When demands_run() next has something to do, or NEVER. */
uint64_t demands_deadline(const struct scheduler *scheduler);

/*
 * If no worker could ever meet the needs, writes what they wait for, such as "waits for a GPU
 * worker", and returns true. Otherwise it writes nothing.
 */
bool demands_explain_lack(FILE *out, const struct scheduler *scheduler, const struct needs *needs);

/* Writes that a task waits for a gang, of which only `size` members are to be had. */
void demands_explain_gang(FILE *out, const struct needs *needs, size_t size);

/* The same for a group, of which only `size` ranks could be placed. */
void demands_explain_group(FILE *out, const struct needs *needs, size_t size);
