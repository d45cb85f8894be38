/*
 * All that needs the token lies below /TOKEN/, so the page carries it just by using relative links.
 */
#include "scheduler/web/web.h"

#include "common/base/must.h"
#include "common/text/units.h"
#include "scheduler/web/page.h"

#include <openssl/crypto.h>
#include <unistd.h>

enum {
    CONNECTION_LIMIT = 256,
    IDLE_SECONDS = 30,
};

struct reply {
    unsigned status;
    const char *type;
    struct span body; /* owned */
};

/* ---- Replies ---- */

static struct reply reply_with_text(unsigned status, const char *text)
{
    return (struct reply){status, "text/plain; charset=utf-8",
                          must_copy((struct span){text, strlen(text)})};
}

/* Takes the reference. */
static struct reply reply_with_json(unsigned status, json_t *document)
{
    char *text = json_dumps(document, JSON_COMPACT | JSON_REAL_PRECISION(9));
    must(text != NULL);
    json_decref(document);
    return (struct reply){status, "application/json", {text, strlen(text)}};
}

static struct reply reply_with_metrics(const struct viewer *viewer)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    must(out != NULL);
    view_metrics(viewer, out);
    must(fclose(out) == 0);
    return (struct reply){MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", {text, size}};
}

static struct reply reply_with_health(const struct viewer *viewer)
{
    bool is_healthy;
    json_t *health = view_health(viewer, &is_healthy);
    return reply_with_json(is_healthy ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE, health);
}

/* ---- Routes ---- */

/* Leaves `*number` as it is if the query has no such key. */
static bool read_number(const struct web *web, struct MHD_Connection *connection, const char *key,
                        uint64_t *number)
{
    const char *text = web->mhd.lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, key);
    struct error ignored;
    return !text || parse_count(text, number, &ignored);
}

static struct reply route_within(const struct web *web, struct MHD_Connection *connection,
                                 const char *path)
{
    const struct viewer *viewer = &web->viewer;
    uint64_t cursor = 0, from = 0, to = NEVER, grain = 0;
    if (!read_number(web, connection, "cursor", &cursor) ||
        !read_number(web, connection, "from", &from) || !read_number(web, connection, "to", &to) ||
        !read_number(web, connection, "grain", &grain))
        return reply_with_text(MHD_HTTP_BAD_REQUEST, "The query takes only whole numbers.\n");
    if (strcmp(path, "api/overview") == 0)
        return reply_with_json(MHD_HTTP_OK, view_overview(viewer));
    if (strcmp(path, "api/timeline") == 0)
        return reply_with_json(MHD_HTTP_OK, view_timeline(viewer, cursor, from, to, grain));
    if (strcmp(path, "api/links") == 0)
        return reply_with_json(MHD_HTTP_OK, view_links(viewer, cursor));

    const struct page_file *file = page_file_named(*path ? path : "index.html");
    if (!file)
        return reply_with_text(MHD_HTTP_NOT_FOUND, "There is no such page.\n");
    return (struct reply){MHD_HTTP_OK, file->type,
                          must_copy((struct span){file->start, file->end - file->start})};
}

static struct reply route(struct web *web, struct MHD_Connection *connection, const char *path)
{
    web->viewer.now = uv_hrtime();
    if (strcmp(path, "/metrics") == 0)
        return reply_with_metrics(&web->viewer);
    if (strcmp(path, "/health") == 0)
        return reply_with_health(&web->viewer);

    size_t length = strlen(web->token.text);
    if (length == 0 || *path++ != '/' || strcspn(path, "/") != length ||
        CRYPTO_memcmp(path, web->token.text, length) != 0)
        return reply_with_text(MHD_HTTP_FORBIDDEN,
                               "This needs the dashboard's whole address, with its token. "
                               "'treadle status' prints it.\n");
    if (!path[length])
        return reply_with_text(MHD_HTTP_FOUND, "The address ends with a slash.\n");
    return route_within(web, connection, path + length + 1);
}

static enum MHD_Result send_reply(const struct web *web, struct MHD_Connection *connection,
                                  struct reply reply)
{
    char home[sizeof web->token + 1];
    snprintf(home, sizeof home, "%s/", web->token.text);
    const char *const headers[][2] = {
        {"Content-Type", reply.type},
        {"Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'; "
                                    "require-trusted-types-for 'script'"},
        {"X-Content-Type-Options", "nosniff"},
        {"Referrer-Policy", "no-referrer"},
        {"Cache-Control", "no-store"},
        {"Allow", "GET, HEAD"},
        {"Location", reply.status == MHD_HTTP_FOUND ? home : NULL},
    };
    struct MHD_Response *response = web->mhd.create_response_from_buffer(
        reply.body.size, (void *)reply.body.data, MHD_RESPMEM_MUST_FREE);
    must(response != NULL);
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        must(!headers[i][1] ||
             web->mhd.add_response_header(response, headers[i][0], headers[i][1]));
    enum MHD_Result result = web->mhd.queue_response(connection, reply.status, response);
    web->mhd.destroy_response(response);
    return result;
}

/* A reply to the first call, which comes with the headers, would close the connection. */
static enum MHD_Result on_request(void *web, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_size, void **has_begun)
{
    (void)version, (void)upload;
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return send_reply(web, connection,
                          reply_with_text(MHD_HTTP_METHOD_NOT_ALLOWED, "This is read-only.\n"));
    if (*upload_size > 0)
        return MHD_NO;
    if (*has_begun)
        return send_reply(web, connection, route(web, connection, path));
    *has_begun = web;
    return MHD_YES;
}

/* ---- On the loop ---- */

static void on_timer(uv_timer_t *timer)
{
    struct web *web = CONTAINER_OF(timer, struct web, timer);
    MHD_UNSIGNED_LONG_LONG milliseconds;
    web->mhd.run(web->daemon);
    if (web->mhd.get_timeout(web->daemon, &milliseconds) == MHD_YES)
        uv_timer_start(timer, on_timer, max_u64(milliseconds, 1), 0);
    else
        uv_timer_stop(timer);
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    on_timer(&CONTAINER_OF(poll, struct web, poll)->timer);
}

/* The library could do this, but would not say why it has failed. Gives a descriptor, or -1. */
static int open_listener(union address *address, struct error *err)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    socklen_t size = sizeof *address;
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, &address->any, size) == 0 && listen(fd, SOMAXCONN) == 0 &&
        getsockname(fd, &address->any, &size) == 0)
        return fd;
    error_set_errno(err, "cannot serve HTTP on %s", address_format(address).text);
    if (fd >= 0)
        close(fd);
    return -1;
}

bool web_start(struct web *web, uv_loop_t *loop, union address *address, struct error *err)
{
    int listener = microhttpd_load(&web->mhd, err) ? open_listener(address, err) : -1;
    if (listener < 0)
        return false;
    web->daemon = web->mhd.start_daemon(
        MHD_USE_EPOLL, 0, NULL, NULL, on_request, web, MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_CONNECTION_LIMIT, CONNECTION_LIMIT, MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS,
        MHD_OPTION_END);
    if (!web->daemon)
        return fail(err, TREADLE_SYSTEM, "libmicrohttpd cannot start");
    uv_timer_init(loop, &web->timer);
    uv_poll_init(loop, &web->poll,
                 web->mhd.get_daemon_info(web->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd);
    uv_poll_start(&web->poll, UV_READABLE, on_ready);
    return true;
}

void web_stop(struct web *web)
{
    if (!web->daemon)
        return;
    uv_close((uv_handle_t *)&web->poll, NULL);
    uv_close((uv_handle_t *)&web->timer, NULL);
    web->mhd.stop_daemon(web->daemon);
    web->daemon = NULL;
}
