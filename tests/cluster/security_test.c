/*
 * Tests what a peer without the secret can do, and what can be read on the wire. Every party here
 * belongs to the test.
 */
#include "common/os/file.h"
#include "common/transport/tcp.h"
#include "common/transport/ucx.h"
#include "proto/codec/message.h"
#include "tests/support/cluster.h"
#include "tests/support/hosts.h"
#include "tests/support/sockets.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* ---- Speaking the protocol by hand ---- */

#define IN_THE_CLEAR ARGS("--encrypt", "no")

static void send_message(int fd, enum message_type type, const void *body)
{
    struct bytes frame = {0};
    ck_assert(bytes_append(&frame, "TRDF\0\0\0\0", 8) && message_encode(&frame, type, body));
    memcpy(frame.data + 4, &(uint32_t){htole32(frame.size - 8)}, 4);
    ck_assert(file_write_all(fd, bytes_span(&frame)));
    bytes_free(&frame);
}

/* Receives a message, which must have the type `expected`. It is valid until the next call. */
static struct message receive_message(int fd, enum message_type expected)
{
    static struct decoder decoder;
    static char data[UNTRUSTED_FRAME_LIMIT];
    uint32_t header[2];
    ck_assert_int_eq(recv(fd, header, sizeof header, MSG_WAITALL), sizeof header);
    struct span frame = {data, le32toh(header[1])};
    ck_assert_int_eq(recv(fd, data, min_u64(frame.size, sizeof data), MSG_WAITALL), frame.size);

    struct message message;
    struct error err;
    ck_assert_msg(message_decode(&decoder, &frame, &message, &err), "%s", err.message);
    ck_assert_int_eq(message.type, expected);
    return message;
}

static void assert_turned_away(int fd, const char *why)
{
    const char *reason = receive_message(fd, MSG_goodbye).goodbye.reason;
    assert_contains(reason, why);
    close(fd);
}

/* Starts a real worker that takes this process for its scheduler, and returns its connection. */
static int lure_worker(void)
{
    int listener = bind_fake_scheduler(read_cluster_file());
    ck_assert_int_eq(listen(listener, 8), 0);
    start_worker(3, ARGS("--cluster-file", "other.yaml"));
    return accept4(listener, NULL, NULL, SOCK_CLOEXEC);
}

/* Passes the scheduler's challenge from `real` to the worker on `lured`, and returns its answer. */
static struct msg_hello borrow_hello(int lured, int real)
{
    struct msg_challenge challenge = receive_message(real, MSG_challenge).challenge;
    send_message(lured, MSG_challenge, &challenge);
    return receive_message(lured, MSG_hello).hello;
}

/* ---- The handshake ---- */

START_TEST(a_proof_serves_only_the_connection_that_it_was_made_for)
{
    start_scheduler(IN_THE_CLEAR);
    int first = dial_address(read_cluster_file().address);
    int second = dial_address(read_cluster_file().address);
    receive_message(second, MSG_challenge);
    struct msg_hello hello = borrow_hello(lure_worker(), first);
    send_message(second, MSG_hello, &hello);
    send_message(first, MSG_hello, &hello);
    assert_turned_away(second, "wrong secret");
    receive_message(first, MSG_welcome);
}
END_TEST

START_TEST(a_proof_serves_only_the_caller_and_callee_that_it_names)
{
    start_scheduler(IN_THE_CLEAR);
    for (int claim = 0; claim < 4; claim++) {
        int real = dial_address(read_cluster_file().address);
        struct msg_hello hello = borrow_hello(lure_worker(), real);
        uint64_t *claims[] = {&hello.role, &hello.id, &hello.epoch, &hello.target};
        *claims[claim] += 2;
        send_message(real, MSG_hello, &hello);
        assert_turned_away(real, "wrong secret");
        process_stop(workers[3], SIGKILL);
    }
}
END_TEST

START_TEST(a_listener_cannot_pass_by_echoing_the_dialers_proof)
{
    start_scheduler(IN_THE_CLEAR);
    int lured = lure_worker();
    struct msg_hello hello = borrow_hello(lured, dial_address(read_cluster_file().address));
    send_message(lured, MSG_welcome, &(struct msg_welcome){.proof = hello.proof, .your_id = 1});
    assert_turned_away(lured, "wrong secret");
    ck_assert_int_eq(process_wait(workers[3]), 1);
}
END_TEST

START_TEST(a_stranger_gets_a_few_kilobytes_and_a_few_seconds)
{
    start_scheduler(IN_THE_CLEAR);
    start_worker(0, NULL);
    connect_client(1);
    struct cluster_file file = read_cluster_file();
    const char *addresses[] = {file.address, worker_now("w0")->address};
    int silent[] = {dial_address(addresses[0]), dial_address(addresses[1])};
    for (size_t i = 0; i < COUNT_OF(addresses); i++) {
        /* A message of an unknown type is skipped, and not refused. */
        const char unknown[] = "TRDF\3\0\0\0\x92\x0f\x80";
        int talker = dial_address(addresses[i]);
        receive_message(talker, MSG_challenge);
        for (size_t sent = 0; sent <= UNTRUSTED_TOTAL_LIMIT; sent += sizeof unknown - 1)
            ck_assert(file_write_all(talker, (struct span){unknown, sizeof unknown - 1}));
        assert_turned_away(talker, "more than 16384 bytes");

        receive_message(silent[i], MSG_challenge);
        assert_turned_away(silent[i], "no answer in time");
    }
}
END_TEST

START_TEST(strangers_cannot_use_up_the_descriptors)
{
    scheduler = process_start("scheduler", ARGS("prlimit", "--nofile=128"),
                              ARGS(built("bin/treadle-scheduler").text, "--encrypt", "no"));
    await_log(scheduler, "listening on");
    int idlers[200];
    for (size_t i = 0; i < COUNT_OF(idlers); i++) {
        idlers[i] = dial_address(read_cluster_file().address);
        receive_message(idlers[i], MSG_challenge);
        if (i == 128 / 4)
            assert_turned_away(idlers[0], "too many connections");
    }
    start_worker(0, NULL);
    connect_client(1);
    whereabouts_on("w0");
}
END_TEST

/* ---- Wires ---- */

/* A frame that bears the right token starts with 'y'. */
static size_t frames_with_token, frames_without_token;

static void count_frame(struct wire *wire, struct span frame)
{
    (void)wire;
    if (*(const char *)frame.data == 'y')
        frames_with_token++;
    else
        frames_without_token++;
}

static struct error last_failure;

static void note_failure(struct wire *wire, const struct error *cause)
{
    (void)wire;
    last_failure = *cause;
}

static void forget_wire(struct wire *wire)
{
    int *open_count = wire->owner;
    *open_count -= 1;
}

static void keep_turning(struct loop *loop)
{
    loop_note_activity(loop);
}

static const struct wire_events events = {count_frame, NULL, note_failure, forget_wire};

START_TEST(a_peer_that_stops_reading_costs_bounded_memory)
{
    static char frame[MIB];
    int never_read = bind_fake_scheduler((struct cluster_file){.epoch = 1});
    union address address;
    struct loop loop;
    struct error err;
    ck_assert(listen(never_read, 1) == 0 &&
              getsockname(never_read, &address.any, &(socklen_t){sizeof address}) == 0 &&
              loop_init(&loop, 0, keep_turning, &err));
    int open_count = 1;
    struct wire *wire = tcp_dial(&loop, &address, &events, &open_count);
    for (int i = 0; i < 128 && !last_failure.status; i++) {
        wire->ops->send_frame(wire, (struct span){frame, sizeof frame}, (struct span){0});
        uv_run(&loop.uv, UV_RUN_NOWAIT);
    }
    ck_assert_str_eq(last_failure.message, "the other end has stopped reading");
    wire_close(wire);
    loop_close(&loop);
}
END_TEST

START_TEST(ucx_drops_what_does_not_bear_a_links_token)
{
    struct loop loop;
    struct error err;
    ck_assert(loop_init(&loop, 0, keep_turning, &err));
    struct ucx_options options = {.library = "", .interface = "", .loopback_only = true};
    struct ucx *ucx = ucx_open(&loop, &options, NULL, &err);
    ck_assert_msg(ucx, "%s", err.message);

    int open_count = 0;
    struct wire *wires[3];
    for (; open_count < 3; open_count++)
        wires[open_count] = ucx_create_wire(ucx, &events, &open_count, &err);
    uint64_t token = ucx_wire_token(wires[0]);
    ck_assert(ucx_wire_connect(wires[1], ucx_address(ucx, UCX_ANY_TRANSPORT), token ^ 1, &err) &&
              ucx_wire_connect(wires[2], ucx_address(ucx, UCX_ANY_TRANSPORT), token, &err));
    while (frames_with_token < 100) {
        wires[1]->ops->send_frame(wires[1], (struct span){"n", 1}, (struct span){0});
        wires[2]->ops->send_frame(wires[2], (struct span){"y", 1}, (struct span){0});
        uv_run(&loop.uv, UV_RUN_NOWAIT);
    }
    ck_assert_uint_eq(frames_without_token, 0);

    for (size_t i = 0; i < COUNT_OF(wires); i++)
        wire_close(wires[i]);
    while (open_count > 0)
        uv_run(&loop.uv, UV_RUN_NOWAIT);
    ucx_close(ucx);
    loop_close(&loop);
}
END_TEST

/* ---- Where the secret is, and is not ---- */

static void assert_no_secret(struct span where, const char *what)
{
    struct cluster_file file = read_cluster_file();
    char hex[2 * SECRET_SIZE + 1];
    ck_assert(OPENSSL_buf2hexstr_ex(hex, sizeof hex, NULL, file.secret, SECRET_SIZE, '\0'));
    bool is_there = memmem(where.data, where.size, file.secret, SECRET_SIZE / 2) ||
                    memmem(where.data, where.size, hex, SECRET_SIZE);
    for (char *digit = hex; *digit; digit++)
        *digit = (char)tolower(*digit);
    ck_assert_msg(where.size > 0 && !is_there && !memmem(where.data, where.size, hex, SECRET_SIZE),
                  "the secret is in %s", what);
}

static void assert_no_secret_in_text(const char *text, const char *what)
{
    assert_no_secret((struct span){text, strlen(text)}, what);
}

START_TEST(the_secret_is_in_no_log_argument_environment_or_status)
{
    start_cluster(1, NULL);
    pid_t pids[] = {scheduler->pid, workers[0]->pid, (pid_t)whereabouts_on("w0").executor};
    for (size_t i = 0; i < 2 * COUNT_OF(pids); i++) {
        char path[64];
        struct bytes contents = {0};
        struct error err;
        snprintf(path, sizeof path, "/proc/%d/%s", pids[i / 2], i % 2 ? "environ" : "cmdline");
        ck_assert(file_read(path, MIB, &contents, &err));
        assert_no_secret(bytes_span(&contents), path);
        bytes_free(&contents);
    }
    write_file("job.yaml", "tasks: [{name: show, run: 'env >task.env'}]");
    output_of(ARGS(built("bin/treadle").text, "run", "job.yaml"));
    assert_no_secret_in_text(output_of(ARGS("cat", "task.env")), "a command's environment");
    assert_no_secret_in_text(output_of(ARGS(built("bin/treadle").text, "status", "--json")),
                             "status");
    assert_no_secret_in_text(output_of(ARGS(built("bin/treadle").text, "settings")), "settings");
    assert_no_secret_in_text(process_log(scheduler), "the scheduler's log");
    assert_no_secret_in_text(process_log(workers[0]), "a worker's log");

    struct stat status;
    ck_assert(stat("cluster.yaml", &status) == 0 && (status.st_mode & 077) == 0);
}
END_TEST

START_TEST(names_do_not_become_paths)
{
    ck_assert(mkdir("below", 0700) == 0 && chdir("below") == 0);
    start_scheduler(NULL);
    start_worker(0, ARGS("--name", "../telltale-worker"));
    setenv("TREADLE_NAME", "../telltale-client", true);
    output_of(ARGS(built("bin/treadle").text, "submit", "--name", "../telltale-job", "--", "echo"));
    output_of(ARGS(built("bin/treadle").text, "wait", "1"));
    const char *found = output_of(ARGS("find", "..", "-name", "*telltale*"));
    ck_assert_str_eq(found, "");
}
END_TEST

/* ---- Encryption ---- */

static void assert_all_encrypted(void)
{
    const treadle_cluster *cluster = cluster_now();
    for (size_t i = 0; i < cluster->link_count; i++)
        ck_assert_str_eq(cluster->links[i]->detail,
                         "encrypted with TLS 1.3; encrypt is on, which turns UCX off");
}

START_TEST(encrypting_turns_ucx_off_and_says_so)
{
    start_scheduler(ARGS("--encrypt", "yes"));
    start_worker(0, NULL);
    start_worker(1, NULL);
    connect_client(2);
    treadle_future *buffer = put_on("w0", 9 * MIB + 1, 1);
    assert_pattern_on("w1", buffer, 9 * MIB + 1, 1);
    assert_pattern(buffer, 9 * MIB + 1, 1);
    ck_assert_ptr_nonnull(link_now("w0", "w1"));
    assert_all_encrypted();
    assert_contains(process_log(scheduler), "not using UCX: encrypt is on");
    assert_contains(process_log(workers[0]), "not using UCX: encrypt is on");

    treadle_client *refused;
    assert_fails(treadle_connect(&TREADLE_OPTIONS(.transport = "ucx"), &refused),
                 TREADLE_UNSUPPORTED, "the transport is set to ucx: encrypt is on");
    struct process *other = process_start(
        "other", ARGS(built("bin/treadle-scheduler").text),
        ARGS("--cluster-file", "third.yaml", "--encrypt", "yes", "--transport", "ucx"));
    ck_assert_int_eq(process_wait(other), 1);
    assert_contains(process_log(other), "the transport is set to ucx: encrypt is on");
}
END_TEST

START_TEST(a_cluster_file_that_does_not_match_is_named)
{
    start_scheduler(ARGS("--encrypt", "yes"));
    treadle_client *refused;
    treadle_options options =
        TREADLE_OPTIONS(.cluster_file = "other.yaml", .connect_timeout = "1ms");
    struct cluster_file file = read_cluster_file();
    file.secret[0] ^= 1;
    write_other_cluster_file(&file);
    assert_fails(treadle_connect(&options, &refused), TREADLE_DENIED, "wrong secret");
    await_log(scheduler, "wrong secret");
}
END_TEST

START_TEST(the_stricter_of_the_scheduler_and_the_cluster_file_holds)
{
    static const char *const choices[] = {[ENCRYPT_NOTHING] = "yes", [ENCRYPT_EVERYTHING] = "auto"};
    for (int filed = ENCRYPT_NOTHING; filed <= ENCRYPT_EVERYTHING; filed += ENCRYPT_EVERYTHING) {
        start_scheduler(ARGS("--encrypt", choices[filed], "--state-dir", "none"));
        struct cluster_file file = read_cluster_file();
        file.encryption = filed;
        write_other_cluster_file(&file);
        await_log(start_worker(0, ARGS("--cluster-file", "other.yaml")),
                  "linked to scheduler over tcp (encrypted with TLS 1.3; encrypt is on");
        ck_assert_int_eq(process_stop(workers[0], SIGTERM), 0);
        ck_assert_int_eq(process_stop(scheduler, SIGTERM), 0);
    }
}
END_TEST

START_TEST(tcp_within_a_host_is_not_encrypted)
{
    start_cluster(2, NULL);
    assert_pattern_on("w1", put_on("w0", 9 * MIB, 1), 9 * MIB, 1);
    const treadle_cluster *cluster = cluster_now();
    ck_assert_uint_ge(cluster->link_count, 5);
    for (size_t i = 0; i < cluster->link_count; i++)
        ck_assert_ptr_null(strstr(cluster->links[i]->detail, "TLS"));
}
END_TEST

START_TEST(encryption_cannot_be_stripped_on_the_way)
{
    start_scheduler(NULL);
    int lured = lure_worker();
    struct msg_challenge challenge =
        receive_message(dial_address(read_cluster_file().address), MSG_challenge).challenge;
    challenge.encrypts = false;
    send_message(lured, MSG_challenge, &challenge);
    assert_turned_away(lured, "it does not encrypt, but the cluster file says encrypt: auto");
}
END_TEST

START_TEST(a_certificate_is_no_substitute_for_the_secret)
{
    start_scheduler(NULL);
    int lured = lure_worker();
    struct msg_challenge challenge =
        receive_message(dial_address(read_cluster_file().address), MSG_challenge).challenge;
    send_message(lured, MSG_challenge, &challenge);

    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = X509_new();
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    SSL *ssl = SSL_new(context);
    ck_assert(X509_gmtime_adj(X509_getm_notBefore(certificate), 0) &&
              X509_gmtime_adj(X509_getm_notAfter(certificate), 3600) &&
              X509_set_pubkey(certificate, key) && X509_sign(certificate, key, EVP_sha256()) &&
              SSL_use_certificate(ssl, certificate) && SSL_use_PrivateKey(ssl, key) &&
              SSL_set_fd(ssl, lured));
    ck_assert_int_le(SSL_accept(ssl), 0);
    /* A reason in this range is an alert that the worker has sent. */
    ck_assert_int_gt(ERR_GET_REASON(ERR_get_error()), SSL_AD_REASON_OFFSET);
    SSL_free(ssl);
    SSL_CTX_free(context);
    X509_free(certificate);
    EVP_PKEY_free(key);
}
END_TEST

/* ---- A recording of all that a client sends and receives, including relayed buffers ---- */

static struct {
    pthread_mutex_t lock;
    struct bytes streams[16]; /* one for each direction of each connection */
    int listener;
    struct cluster_file target;
} recording = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool record(const struct pollfd *from, int to, struct bytes *stream)
{
    char data[16 * KIB];
    ssize_t count = read(from->fd, data, sizeof data);
    pthread_mutex_lock(&recording.lock);
    bool ok = count > 0 && bytes_append(stream, data, count);
    pthread_mutex_unlock(&recording.lock);
    return ok && send(to, data, count, MSG_NOSIGNAL) == count;
}

static void *run_recorder(void *unused)
{
    struct pollfd ends[1 + COUNT_OF(recording.streams)] = {{recording.listener, POLLIN, 0}};
    struct pollfd *pairs = ends + 1;
    for (size_t count = 0; poll(ends, 1 + count, -1) > 0;) {
        for (size_t i = 0; i < count; i++) {
            if (pairs[i].revents && !record(&pairs[i], pairs[i ^ 1].fd, &recording.streams[i])) {
                shutdown(pairs[i ^ 1].fd, SHUT_WR);
                pairs[i].fd = -1;
            }
        }
        if (ends[0].revents && count < COUNT_OF(recording.streams)) {
            pairs[count++] = (struct pollfd){accept(recording.listener, NULL, NULL), POLLIN, 0};
            pairs[count++] = (struct pollfd){dial_address(recording.target.address), POLLIN, 0};
        }
    }
    return unused;
}

/* Connects the client through the recorder, and makes it send the three markers below. */
static void record_client(void)
{
    pthread_t thread;
    recording.listener = bind_fake_scheduler(recording.target);
    ck_assert(listen(recording.listener, 8) == 0 &&
              pthread_create(&thread, NULL, run_recorder, NULL) == 0);
    pthread_detach(thread);

    setenv("TREADLE_CLUSTER_FILE", "other.yaml", true);
    connect_client(1);
    assert_pattern(put_on("w0", 64 * KIB, 1), 64 * KIB, 1);
    whereabouts_on("w0");
}

/*
 * Returns how many of three markers can be read in the recording: the client's name, a function's
 * name, and a buffer's bytes. It also asserts that the secret is not there.
 */
static int count_markers_recorded(void)
{
    char data[64];
    pattern_write(data, sizeof data, 1);
    struct span markers[] = {{"client", 6}, {"whereabouts", 11}, {data, sizeof data}};
    unsigned seen = 0;
    pthread_mutex_lock(&recording.lock);
    for (const struct bytes *stream = recording.streams; stream->size > 0; stream++) {
        assert_no_secret(bytes_span(stream), "the recording");
        for (size_t i = 0; i < COUNT_OF(markers); i++)
            if (memmem(stream->data, stream->size, markers[i].data, markers[i].size))
                seen |= 1U << i;
    }
    pthread_mutex_unlock(&recording.lock);
    return __builtin_popcount(seen);
}

/*
 * Records a client on another host, and returns count_markers_recorded(). The client cannot reach
 * the worker, so its buffers are relayed. The worker's only peer is the scheduler beside it, and
 * the client's is the recorder on its own loopback.
 */
static int eavesdrop(const char *const *flags, enum encryption in_clients_file)
{
    make_hosts();
    enter_host("head");
    setenv("TREADLE_LISTEN", "192.0.2.1:7000", true);
    start_scheduler(flags);
    start_worker(0, NULL);
    output_of(ARGS("ip", "-n", "laptop", "rule", "add", "to", "192.0.2.1", "dport", "7001-65534",
                   "prohibit"));
    enter_host("laptop");
    recording.target = read_cluster_file();
    recording.target.encryption = in_clients_file;
    record_client();
    ck_assert_str_eq(link_now("client", "w0")->transport, "relay");
    return count_markers_recorded();
}

START_TEST(without_encryption_all_but_the_secret_can_be_read)
{
    ck_assert_int_eq(eavesdrop(IN_THE_CLEAR, ENCRYPT_NOTHING), 3);
}
END_TEST

START_TEST(by_default_nothing_can_be_read_between_hosts)
{
    ck_assert_int_eq(eavesdrop(NULL, ENCRYPT_BETWEEN_HOSTS), 0);
}
END_TEST

START_TEST(a_cluster_file_from_before_encryption_lets_nothing_be_read)
{
    ck_assert_int_eq(eavesdrop(NULL, ENCRYPT_NOTHING), 0);
}
END_TEST

START_TEST(with_encryption_nothing_can_be_read)
{
    ck_assert_int_eq(eavesdrop(ARGS("--encrypt", "yes"), ENCRYPT_EVERYTHING), 0);
}
END_TEST

START_TEST(a_go_between_on_the_same_host_can_read_nothing)
{
    start_scheduler(NULL);
    start_worker(0, NULL);
    recording.target = read_cluster_file();
    record_client();
    ck_assert_int_eq(count_markers_recorded(), 0);
}
END_TEST

/* ---- What is open ---- */

static int count_by(const char *script)
{
    return (int)strtol(output_of(ARGS("sh", "-ec", script)), NULL, 10);
}

/*
 * Starts a cluster in namespaces of its own, so that every port and segment there is the cluster's.
 */
static void start_alone(const char *const *flags)
{
    make_hosts();
    enter_host("head");
    ck_assert_int_eq(unshare(CLONE_NEWIPC), 0);
    setenv("TREADLE_LISTEN", "192.0.2.1:7000", true);
    start_scheduler(flags);
    start_worker(0, NULL);
    start_worker(1, NULL);
    connect_client(2);
    assert_pattern_on("w1", put_on("w0", 9 * MIB, 1), 9 * MIB, 1);
    ck_assert_str_eq(link_now("w0", "w1")->transport, "ucx");
    ck_assert_str_eq(link_now("client", "w0")->transport, "ucx");
}

#define PORTS "ss -ltunH | wc -l"

enum {
    OWN_PORTS = 4 /* the scheduler's, the dashboard's, and one for each worker */
};

static void assert_closed(void)
{
    ck_assert_int_eq(count_by(PORTS), OWN_PORTS);
    ck_assert_int_eq(count_by("ss -lxH | grep -v ^u_dgr | wc -l"), 0);
    ck_assert_int_eq(count_by("ipcs -m | awk '/^0x/ && $4 != 600' | wc -l"), 0);
    char script[128];
    snprintf(script, sizeof script,
             "stat -Lc %%a $(find /proc/%d/fd -lname '/dev/shm/*') | sort -u", workers[0]->pid);
    const char *modes = output_of(ARGS("sh", "-ec", script));
    ck_assert_str_eq(modes, "600\n");
}

START_TEST(ucx_opens_no_port_and_shares_memory_with_its_owner_alone)
{
    start_alone(NULL);
    assert_closed();
}
END_TEST

START_TEST(a_ucx_tls_that_was_meant_for_others_opens_nothing)
{
    setenv("UCX_TLS", "sm,tcp", true);
    start_alone(NULL);
    assert_closed();
}
END_TEST

START_TEST(ucxs_tcp_has_a_switch_and_a_warning)
{
    start_alone(ARGS("--ucx-tcp", "yes"));
    ck_assert_int_gt(count_by(PORTS), OWN_PORTS);
    assert_contains(process_log(scheduler), "ucx-tcp is on: its traffic is not encrypted");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("security");
    add_tcp_cluster_tests(suite,
                          TESTS(a_proof_serves_only_the_connection_that_it_was_made_for,
                                a_proof_serves_only_the_caller_and_callee_that_it_names,
                                a_listener_cannot_pass_by_echoing_the_dialers_proof,
                                a_stranger_gets_a_few_kilobytes_and_a_few_seconds,
                                strangers_cannot_use_up_the_descriptors,
                                the_secret_is_in_no_log_argument_environment_or_status,
                                names_do_not_become_paths, tcp_within_a_host_is_not_encrypted,
                                a_go_between_on_the_same_host_can_read_nothing));
    add_mixed_cluster_tests(suite, TESTS(a_peer_that_stops_reading_costs_bounded_memory,
                                         ucx_drops_what_does_not_bear_a_links_token,
                                         encrypting_turns_ucx_off_and_says_so,
                                         a_cluster_file_that_does_not_match_is_named,
                                         the_stricter_of_the_scheduler_and_the_cluster_file_holds,
                                         encryption_cannot_be_stripped_on_the_way,
                                         a_certificate_is_no_substitute_for_the_secret));
    const TTest *const *on_hosts = TESTS(without_encryption_all_but_the_secret_can_be_read,
                                         by_default_nothing_can_be_read_between_hosts,
                                         a_cluster_file_from_before_encryption_lets_nothing_be_read,
                                         with_encryption_nothing_can_be_read,
                                         ucx_opens_no_port_and_shares_memory_with_its_owner_alone,
                                         a_ucx_tls_that_was_meant_for_others_opens_nothing,
                                         ucxs_tcp_has_a_switch_and_a_warning);
    if (can_make_hosts())
        add_mixed_cluster_tests(suite, on_hosts);
    else
        skip_tests("it needs network namespaces and iproute2", on_hosts);
    return suite;
}
