/*
 * Fuzzes the setting up of a link. The input's first byte is an enum mode, and its second says
 * where to split the stream into two writes. The rest is what the peer sends.
 *
 * The seeds are recordings of real links. Nonces are made constant here, so a recording passes the
 * handshake again. But no input may ever pass under another secret, or where TLS is required.
 */
#include "proto/link/link.h"
#include "tests/fuzz/peer.h"

/* Flags that choose the end under test. The top two select one of the nodes. */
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
static int peer_listener; /* a plain socket that listens at `route`, for when the node dials */
static struct route route;

/* The linker puts this in the place of OpenSSL's RAND_bytes(). */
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

/* Every event but `down` means that the peer has been let in. */
static void insist_admission_is_allowed(const struct link *link)
{
    insist(link->is_authenticated);
    insist(!(mode & (OTHER_SECRET | ENCRYPTED)));
}

static bool on_welcome(struct link *link, const struct msg_welcome *welcome, struct error *err)
{
    (void)welcome, (void)err;
    insist_admission_is_allowed(link);
    return true;
}

static bool on_hello(struct link *link, const struct msg_hello *hello, struct msg_welcome *welcome,
                     struct error *err)
{
    (void)hello, (void)welcome, (void)err;
    insist_admission_is_allowed(link);
    return true;
}

static void on_up(struct link *link)
{
    insist_admission_is_allowed(link);
}

static bool on_frame(struct link *link, struct span frame, struct error *err)
{
    (void)frame, (void)err;
    insist_admission_is_allowed(link);
    return true;
}

static void on_down(struct link *link, const struct error *cause)
{
    (void)link;
    insist_explained(cause);
}

static const struct link_events events = {
    .hello = on_hello, .welcome = on_welcome, .up = on_up, .frame = on_frame, .down = on_down};

static void on_connection(uv_stream_t *listener, int code)
{
    insist(code == 0 && link_accept(node(), listener, &events, NULL));
}

/* Has the node dial, and returns the peer's socket. */
static int accept_from_node(void)
{
    route.is_relayed = (mode & THROUGH_RELAY) != 0;
    route.worker = route.is_relayed ? 1 : 0;
    insist(link_dial(node(), &route, &events, NULL));
    run_loop();
    return accept(peer_listener, NULL, NULL);
}

static void run_until_links_are_gone(void)
{
    do
        run_loop();
    while (!list_is_empty(&node()->links));
    link_failures_free(&node()->failures);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    mode = data[0] % MODE_COUNT;
    int fd = mode & WE_DIAL ? accept_from_node() : connect_to_server();
    send_split(fd, (struct span){data + 2, size - 2}, data[1]);
    reset_connection(fd);
    run_until_links_are_gone();
    return 0;
}

/* ---- Seeds ---- */

/* Records what has arrived on one socket, and sends it on the other, which may be -1. */
static void pass_on(int from, int to, struct bytes *recording)
{
    char data[4 * KIB];
    ssize_t count = recv(from, data, sizeof data, MSG_DONTWAIT);
    if (count > 0) {
        insist(bytes_append(recording, data, (size_t)count));
        send_split(to, (struct span){data, (size_t)count}, 0);
    }
}

/*
 * Passes bytes between a real dialer and a real listener, and saves what each receives as a seed.
 * With TLS it stops before they have authenticated, which no input may do in that mode.
 */
static void record_seeds(unsigned flags)
{
    const uint8_t cut = 20;
    struct bytes to_listener = {0}, to_dialer = {0};
    mode = flags;
    insist(bytes_append(&to_listener, (uint8_t[]){mode, cut}, 2));
    insist(bytes_append(&to_dialer, (uint8_t[]){mode | WE_DIAL, cut}, 2));
    int dialer = accept_from_node();
    int listener = connect_to_server();
    int round_trips = mode & ENCRYPTED ? 1 : 3;
    for (int i = 0; i < round_trips; i++) {
        pass_on(listener, dialer, &to_dialer);
        pass_on(dialer, listener, &to_listener);
    }
    pass_on(listener, -1, &to_dialer);
    reset_connection(dialer);
    reset_connection(listener);
    run_until_links_are_gone();
    save_seed(&to_listener);
    save_seed(&to_dialer);
}

/* No recording has a `goodbye` that gives no reason, so this seed is written out. */
static void save_goodbye_seed(void)
{
    const uint8_t mode_and_cut[] = {0, 0};
    const uint8_t frame_header[] = {'T', 'R', 'D', 'F', 3, 0, 0, 0};
    struct bytes seed = {0};
    insist(bytes_append(&seed, mode_and_cut, sizeof mode_and_cut));
    insist(bytes_append(&seed, frame_header, sizeof frame_header));
    insist(ENCODE(&seed, goodbye, .reason = NULL));
    save_seed(&seed);
}

static void start_peer_listener(void)
{
    route.address = server_address;
    address_set_port(&route.address, 0);
    socklen_t size = sizeof route.address.v4;
    peer_listener = socket(AF_INET, SOCK_STREAM, 0);
    insist(bind(peer_listener, &route.address.any, size) == 0);
    insist(listen(peer_listener, 8) == 0);
    insist(getsockname(peer_listener, &route.address.any, &size) == 0);
}

/* Makes a node for each combination of OTHER_SECRET and ENCRYPTED. */
static void init_nodes(void)
{
    struct error err;
    for (mode = 0; mode < MODE_COUNT; mode += OTHER_SECRET) {
        struct cluster_file file = {.secret = {1, mode & OTHER_SECRET},
                                    .encryption =
                                        mode & ENCRYPTED ? ENCRYPT_BETWEEN_HOSTS : ENCRYPT_NOTHING};
        node_init(node(), &loop, PROGRAM_WORKER, &settings, NULL);
        node()->location = (struct location){.boot_id = "host", .network_namespace = 1};
        insist(node_adopt(node(), &file, &err));
        snprintf(node()->why_no_ucx, sizeof node()->why_no_ucx, "it has none");
    }
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    start_listening(on_connection);
    start_peer_listener();
    init_nodes();
    record_seeds(0);
    record_seeds(THROUGH_RELAY);
    record_seeds(ENCRYPTED);
    save_goodbye_seed();
    return 0;
}
