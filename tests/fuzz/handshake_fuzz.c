/*
 * The input is what a peer sends to a new link, after a byte that chooses our end of it and one
 * that says where the stream is split. Nonces are constant, so the seeds, which are recordings of
 * real links, pass; but never under another secret, nor where TLS is wanted.
 */
#include "proto/link/link.h"
#include "tests/fuzz/peer.h"

enum mode {
    WE_DIAL = 1,
    THROUGH_RELAY = 2,
    OTHER_SECRET = 4,
    ENCRYPTED = 8,
    MODE_COUNT = 16
};

static struct settings settings = {.name = "fuzzed", .heartbeat_timeout = NEVER};
static struct node nodes[MODE_COUNT / OTHER_SECRET];
static unsigned mode;
static int dialled; /* a plain socket that listens, at `route` */
static struct route route;

int constant_bytes(unsigned char *bytes, int size) __asm__("__wrap_RAND_bytes");

int constant_bytes(unsigned char *bytes, int size)
{
    memset(bytes, 7, (size_t)size);
    return true;
}

static struct node *node(void)
{
    return &nodes[mode / OTHER_SECRET];
}

static bool on_welcomed(struct link *link, const struct msg_welcome *welcome, struct error *err)
{
    (void)welcome, (void)err;
    insist(link->is_authenticated && !(mode & (OTHER_SECRET | ENCRYPTED)));
    return true;
}

static bool on_greet(struct link *link, const struct msg_hello *hello, struct msg_welcome *welcome,
                     struct error *err)
{
    (void)hello;
    return on_welcomed(link, welcome, err);
}

static void on_up(struct link *link)
{
    on_welcomed(link, NULL, NULL);
}

static bool on_frame(struct link *link, struct span frame, struct error *err)
{
    (void)frame;
    return on_welcomed(link, NULL, err);
}

static void on_down(struct link *link, const struct error *cause)
{
    (void)link;
    insist_explained(cause);
}

static const struct link_events events = {
    .greet = on_greet, .welcomed = on_welcomed, .up = on_up, .frame = on_frame, .down = on_down};

static void on_connection(uv_stream_t *listener, int code)
{
    insist(code == 0 && link_accept(node(), listener, &events, NULL));
}

static int be_dialled(void)
{
    route.is_relayed = mode & THROUGH_RELAY;
    route.worker = route.is_relayed;
    insist(link_dial(node(), &route, &events, NULL));
    settle();
    return accept(dialled, NULL, NULL);
}

static void await_end(void)
{
    do
        settle();
    while (!list_is_empty(&node()->links));
    mishaps_free(&node()->mishaps);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    mode = data[0] % MODE_COUNT;
    int fd = mode & WE_DIAL ? be_dialled() : call_server();
    say(fd, (struct span){data + 2, size - 2}, data[1]);
    hang_up(fd);
    await_end();
    return 0;
}

/* ---- Seeds ---- */

static void pass_on(int from, int to, struct bytes *recording)
{
    char data[4 * KIB];
    ssize_t count = recv(from, data, sizeof data, MSG_DONTWAIT);
    if (count > 0) {
        insist(bytes_append(recording, data, (size_t)count));
        say(to, (struct span){data, (size_t)count}, 0);
    }
}

/* Stands between two real links. With TLS, it stops them short of authenticating. */
static void record(unsigned choices)
{
    struct bytes heard[2] = {0};
    mode = choices;
    for (uint8_t we_dial = 0; we_dial < 2; we_dial++)
        insist(bytes_append(&heard[we_dial], (uint8_t[]){mode | we_dial, 20}, 2));
    int dialer = be_dialled();
    int listener = call_server();
    for (int step = 0; step < (mode & ENCRYPTED ? 1 : 3); step++) {
        pass_on(listener, dialer, &heard[WE_DIAL]);
        pass_on(dialer, listener, &heard[0]);
    }
    pass_on(listener, -1, &heard[WE_DIAL]);
    hang_up(dialer);
    hang_up(listener);
    await_end();
    sow(&heard[0]);
    sow(&heard[WE_DIAL]);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    struct error err;
    start_listening(on_connection);
    route.address = server_address;
    address_set_port(&route.address, 0);
    socklen_t size = sizeof route.address.v4;
    dialled = socket(AF_INET, SOCK_STREAM, 0);
    insist(bind(dialled, &route.address.any, size) == 0 && listen(dialled, 8) == 0 &&
           getsockname(dialled, &route.address.any, &size) == 0);

    for (mode = 0; mode < MODE_COUNT; mode += OTHER_SECRET) {
        struct cluster_file file = {.secret = {1, mode & OTHER_SECRET},
                                    .encryption =
                                        mode & ENCRYPTED ? ENCRYPT_BETWEEN_HOSTS : ENCRYPT_NOTHING};
        node_init(node(), &loop, PROGRAM_WORKER, &settings, NULL);
        node()->place = (struct place){"host", 1};
        insist(node_adopt(node(), &file, &err));
        snprintf(node()->why_no_ucx, sizeof node()->why_no_ucx, "it has none");
    }
    record(0);
    record(THROUGH_RELAY);
    record(ENCRYPTED);

    static const uint8_t goodbye_with_no_reason[] = {0, 0, 'T', 'R',  'D',         'F', 3,
                                                     0, 0, 0,   0x92, MSG_goodbye, 0x80};
    struct bytes seed = {0};
    insist(bytes_append(&seed, goodbye_with_no_reason, sizeof goodbye_with_no_reason));
    sow(&seed);
    return 0;
}
