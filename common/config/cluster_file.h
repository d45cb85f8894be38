/* The file by which everyone finds the scheduler, and from which they learn the secret. */
#pragma once

#include "common/base/error.h"

enum {
    SECRET_SIZE = 32,
    ADDRESS_SIZE = 272, /* the longest HOST:PORT, with its NUL */
};

/* From the weakest to the strictest. These numbers are sent. */
enum encryption {
    ENCRYPT_NOTHING = 0,
    ENCRYPT_BETWEEN_HOSTS = 1, /* over TCP: `encrypt: auto` */
    ENCRYPT_EVERYTHING = 2,    /* which leaves no room for UCX */
};

/* As a cluster file has it: "false", "auto" or "true". */
const char *encryption_name(enum encryption encryption);

struct cluster_file {
    char address[ADDRESS_SIZE];
    uint8_t secret[SECRET_SIZE];
    uint64_t epoch; /* how many times a scheduler has started on this file */
    enum encryption encryption;
    char http[ADDRESS_SIZE]; /* where the dashboard is served, or "" */
};

/* Fails with TREADLE_NOT_FOUND if there is no file, or an empty one. Never quotes the secret. */
bool cluster_file_read(const char *path, struct cluster_file *file, struct error *err);

/*
 * Makes this process the one scheduler of `path`, until it closes `*lock` or dies. `file` gets the
 * previous scheduler's address and secret and the next epoch or, if there was none, an empty
 * address, a new secret and epoch 1.
 */
bool cluster_file_claim(const char *path, struct cluster_file *file, int *lock, struct error *err);

/* It lets its holder look, and no more. It follows from the secret, which it does not give away. */
struct dashboard_token {
    char text[33];
};
struct dashboard_token dashboard_token(const struct cluster_file *file);

/* With the token; or "" if there is no dashboard. */
struct dashboard_url {
    char text[ADDRESS_SIZE + sizeof(struct dashboard_token) + sizeof "http:////"];
};
struct dashboard_url dashboard_url(const struct cluster_file *file);

/* Replaces the file atomically, readable by its owner alone. */
bool cluster_file_write(const char *path, const struct cluster_file *file, struct error *err);
