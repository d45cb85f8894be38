/* Answers clients' questions about jobs. None of them changes anything. */
#pragma once

#include "scheduler/core/model/reply.h"

struct job;

/* Replies with the job's `job_info`. */
void job_queries_describe(struct scheduler *scheduler, struct reply_to to, const struct job *job);

/* These handle the messages of the same names. */
void job_queries_on_list_jobs(struct scheduler *scheduler, const struct client *client,
                              const struct msg_list_jobs *request);
bool job_queries_on_check_needs(struct scheduler *scheduler, const struct client *client,
                                const struct msg_check_needs *request, struct error *err);
void job_queries_on_list_steps(struct scheduler *scheduler, const struct client *client,
                               const struct msg_list_steps *request);
void job_queries_on_explain_step(struct scheduler *scheduler, const struct client *client,
                                 const struct msg_explain_step *request);
void job_queries_on_read_log(struct scheduler *scheduler, const struct client *client,
                             const struct msg_read_log *request);
