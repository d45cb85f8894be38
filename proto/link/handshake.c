/*
 * The handshake has three messages. A proof is an HMAC of the transcript under the secret, with a
 * label for the end that made it.
 *
 *     listener:  challenge, with its nonce
 *     dialer:    hello, with its nonce and its proof
 *     listener:  welcome, with its proof
 *
 * The dialer proves itself first, so that someone who merely connects gets no proof to attack.
 * Through a relay, the dialer runs the handshake twice on one socket: first with the scheduler, and
 * then with the worker.
 *
 * Unless the cluster encrypts nothing, TLS starts after the challenge. A link within one host
 * leaves TLS again after the welcome. The ends agree on that inside TLS, so nobody on the path can
 * force it.
 */
#include "proto/link/handshake.h"

#include "common/transport/tcp.h"
#include "proto/link/heartbeat.h"
#include "proto/link/link_state.h"
#include "proto/link/upgrade.h"

#include <endian.h>
#include <limits.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <unistd.h>

#define HANDSHAKE_TIMEOUT (5 * SECOND)

/* ---- Nonces and proofs ---- */

enum proof_label {
    LISTENER_PROOF = 'L',
    DIALER_PROOF = 'D',
};

struct proof {
    uint8_t bytes[SHA256_DIGEST_LENGTH];
};

_Static_assert(sizeof(struct handshake_transcript) == 64, "the transcript must have no padding");

static bool make_nonce(uint8_t nonce[static HANDSHAKE_NONCE_SIZE], struct error *err)
{
    if (RAND_bytes(nonce, HANDSHAKE_NONCE_SIZE) != 1)
        return fail(err, TREADLE_SYSTEM, "OpenSSL has no random numbers");
    return true;
}

static bool copy_nonce(uint8_t nonce[static HANDSHAKE_NONCE_SIZE], struct span received,
                       struct error *err)
{
    if (received.size != HANDSHAKE_NONCE_SIZE)
        return fail(err, TREADLE_PROTOCOL, "malformed frame: a nonce of %zu bytes", received.size);
    memcpy(nonce, received.data, HANDSHAKE_NONCE_SIZE);
    return true;
}

/*
 * The proofs cover who is calling whom. Otherwise an impostor that had taken a dead worker's port
 * could pass the proofs that arrive there on to the scheduler, as its own.
 */
static void add_hello_to_transcript(struct handshake_transcript *transcript,
                                    const struct msg_hello *hello)
{
    transcript->role = htole64(hello->role);
    transcript->id = htole64(hello->id);
    transcript->epoch = htole64(hello->epoch);
    transcript->target = htole64(hello->target);
}

static bool make_proof(const struct link *link, enum proof_label label, struct proof *proof,
                       struct error *err)
{
    const struct handshake_transcript *transcript = &link->handshake.transcript;
    uint8_t input[1 + sizeof *transcript] = {label};
    memcpy(input + 1, transcript, sizeof *transcript);
    if (!HMAC(EVP_sha256(), link->node->secret, SECRET_SIZE, input, sizeof input, proof->bytes,
              NULL))
        return fail(err, TREADLE_SYSTEM, "OpenSSL cannot compute an HMAC");
    return true;
}

static bool check_proof(const struct link *link, enum proof_label label, struct span received,
                        struct error *err)
{
    struct proof expected;
    if (!make_proof(link, label, &expected, err))
        return false;
    if (received.size != sizeof expected ||
        CRYPTO_memcmp(received.data, &expected, sizeof expected) != 0)
        return fail(err, TREADLE_DENIED, "wrong secret: the two ends have different cluster files");
    return true;
}

/* ---- What both ends do ---- */

static bool check_version(uint64_t newest, uint64_t oldest, struct error *err)
{
    if (newest >= OLDEST_PROTOCOL_VERSION && oldest <= PROTOCOL_VERSION)
        return true;
    return fail(
        err, TREADLE_UNSUPPORTED,
        "the releases are too far apart: one speaks protocol %lu to %lu, the other %d to %d",
        oldest, newest, OLDEST_PROTOCOL_VERSION, PROTOCOL_VERSION);
}

/* Records what an authenticated peer has said about itself. */
static void accept_peer(struct link *link, const char *name, const char *boot_id,
                        uint64_t network_namespace)
{
    struct location *location = &link->peer_location;
    snprintf(link->peer_name, NAME_LIMIT + 1, "%s", name);
    snprintf(location->boot_id, sizeof location->boot_id, "%s", boot_id);
    location->network_namespace = network_namespace;
    link_mark_authenticated(link);
}

/* ---- The listener ---- */

static bool send_challenge(struct link *link, struct error *err)
{
    uint8_t *nonce = link->handshake.transcript.listener_nonce;
    if (!make_nonce(nonce, err))
        return false;
    bool encrypts = link->node->encryption != ENCRYPT_NOTHING;
    LINK_SEND_CONTROL(link, link->tcp, challenge, .version = PROTOCOL_VERSION,
                      .oldest_version = OLDEST_PROTOCOL_VERSION,
                      .nonce = {nonce, HANDSHAKE_NONCE_SIZE}, .encrypts = encrypts);
    if (!encrypts)
        return true;
    return tcp_start_tls(link->tcp, link->node->tls_key, TLS_LISTENER, err);
}

/*
 * Whether the connection stays inside this host. That takes three tests. The location alone would
 * match a clone of this virtual machine, and the addresses alone would match a tunnel or a relay. A
 * go-between also shows in that the dialer's socket is not the one that this end sees.
 */
static bool is_within_host(const struct link *link, const struct msg_hello *hello)
{
    union address ours = tcp_local_address(link->tcp), theirs = tcp_peer_address(link->tcp);
    bool has_local_address = address_is_loopback(&theirs) || address_same_host(&ours, &theirs);
    bool is_same_socket = strcmp(hello->origin, address_format(&theirs).text) == 0;
    return link_is_local(link) && has_local_address && is_same_socket;
}

static void accept_dialer(struct link *link, const struct msg_hello *hello)
{
    accept_peer(link, hello->name, hello->boot_id, hello->network_namespace);
    link->peer_location.pid_namespace = hello->pid_namespace;
    link->peer_location.uid = hello->uid;
    link->is_within_host = is_within_host(link, hello);

    bool shares_pids =
        hello->pid_namespace != 0 && hello->pid_namespace == link->node->location.pid_namespace;
    if (link->is_within_host && shares_pids && hello->pid <= INT_MAX)
        link->peer_process = (int)hello->pid;
}

static bool check_hello(struct link *link, const struct msg_hello *hello, struct error *err)
{
    struct handshake_transcript *transcript = &link->handshake.transcript;
    add_hello_to_transcript(transcript, hello);
    return check_version(hello->version, hello->oldest_version, err) &&
           copy_nonce(transcript->dialer_nonce, hello->nonce, err) &&
           check_proof(link, DIALER_PROOF, hello->proof, err);
}

static bool on_hello(struct link *link, const struct msg_hello *hello, struct error *err)
{
    const struct node *node = link->node;
    struct proof proof;
    if (!check_hello(link, hello, err) || !make_proof(link, LISTENER_PROOF, &proof, err))
        return false;
    accept_dialer(link, hello);

    bool must_stay_in_tls = node->encryption == ENCRYPT_EVERYTHING || hello->stays_in_tls;
    struct msg_welcome welcome = {
        .proof = {&proof, sizeof proof},
        .name = node->name,
        .boot_id = node->location.boot_id,
        .network_namespace = node->location.network_namespace,
        .transport = node->settings->transport,
        .leaves_tls = link->is_within_host && !must_stay_in_tls,
        .encryption = node->encryption,
        .heartbeat_timeout = node->heartbeat_timeout,
        .fetch_retry_timeout = node->fetch_retry_timeout,
    };
    if (!link->events->hello(link, hello, &welcome, err))
        return false;
    link->peer_id = welcome.your_id ? welcome.your_id : hello->id;
    link->is_dialers_first = hello->id == 0;
    link_send_control(link, link->tcp, MSG_welcome, &welcome);
    if (link->state >= LINK_FAILED)
        return true;

    if (hello->target && link->events->relay) {
        link->events->relay(link, tcp_detach(link->tcp), hello->target);
        link_abandon(link);
        return true;
    }
    if (welcome.leaves_tls)
        tcp_stop_tls(link->tcp);
    upgrade_begin(link);
    return true;
}

/* ---- The dialer ---- */

/* The failure is transient, since a new scheduler may be about to rewrite the cluster file. */
static bool check_encryption(const struct node *node, bool peer_encrypts, struct error *err)
{
    if (peer_encrypts || node->encryption == ENCRYPT_NOTHING)
        return true;
    return fail(err, TREADLE_UNREACHABLE,
                "it does not encrypt, but the cluster file says encrypt: %s",
                encryption_name(node->encryption));
}

static bool on_challenge(struct link *link, const struct msg_challenge *challenge,
                         struct error *err)
{
    const struct node *node = link->node;
    struct handshake_transcript *transcript = &link->handshake.transcript;
    if (!check_version(challenge->version, challenge->oldest_version, err) ||
        !check_encryption(node, challenge->encrypts, err))
        return false;
    if (!copy_nonce(transcript->listener_nonce, challenge->nonce, err) ||
        !make_nonce(transcript->dialer_nonce, err))
        return false;

    struct proof proof; /* computed below, since it covers some of the hello */
    union address address = tcp_local_address(link->tcp);
    struct address_text origin = address_format(&address);
    struct msg_hello hello = {
        .version = PROTOCOL_VERSION,
        .oldest_version = OLDEST_PROTOCOL_VERSION,
        .nonce = {transcript->dialer_nonce, HANDSHAKE_NONCE_SIZE},
        .proof = {&proof, sizeof proof},
        .role = node->role,
        .name = node->name,
        .id = node->id,
        .epoch = node->epoch,
        .target = link->target,
        .boot_id = node->location.boot_id,
        .network_namespace = node->location.network_namespace,
        .origin = origin.text,
        .stays_in_tls = node->encryption == ENCRYPT_EVERYTHING,
        .pid = (uint64_t)getpid(),
        .pid_namespace = node->location.pid_namespace,
        .uid = node->location.uid,
    };
    add_hello_to_transcript(transcript, &hello);
    if (!make_proof(link, DIALER_PROOF, &proof, err))
        return false;
    if (challenge->encrypts && !tcp_start_tls(link->tcp, node->tls_key, TLS_DIALER, err))
        return false;

    if (link_enter_state(link, LINK_AWAITING_WELCOME))
        link_send_control(link, link->tcp, MSG_hello, &hello);
    return true;
}

static void adopt_scheduler_settings(struct node *node, const struct msg_welcome *welcome)
{
    heartbeat_set_timeout(node, max_u64(welcome->heartbeat_timeout, HEARTBEAT_SHORTEST_TIMEOUT));
    node->fetch_retry_timeout = welcome->fetch_retry_timeout;

    /* This node's copy of the cluster file may be older than the scheduler's choice to encrypt. */
    uint64_t schedulers_encryption = min_u64(welcome->encryption, ENCRYPT_EVERYTHING);
    node->encryption = max_u64(node->encryption, schedulers_encryption);
}

/* The scheduler passes bytes on from here, so the next to speak is the worker, in plaintext. */
static void restart_behind_relay(struct link *link)
{
    link->handshake.has_passed_relay = true;
    tcp_stop_tls(link->tcp);
    link_enter_state(link, LINK_AWAITING_CHALLENGE);
}

static bool on_welcome(struct link *link, const struct msg_welcome *welcome, struct error *err)
{
    if (!check_proof(link, LISTENER_PROOF, welcome->proof, err))
        return false;
    if (link->is_relayed && !link->handshake.has_passed_relay) {
        restart_behind_relay(link);
        return true;
    }

    accept_peer(link, welcome->name, welcome->boot_id, welcome->network_namespace);
    if (welcome->leaves_tls)
        tcp_stop_tls(link->tcp);
    bool is_from_scheduler = link->target == 0;
    if (is_from_scheduler)
        adopt_scheduler_settings(link->node, welcome);
    if (welcome->transport == TRANSPORT_UCX)
        upgrade_require_ucx(link);
    if (link->events->welcome && !link->events->welcome(link, welcome, err))
        return false;
    upgrade_begin(link);
    return true;
}

/* ---- Entry points ---- */

/* A worker that has just been silent gets less time, since its buffers may be found elsewhere. */
static uint64_t choose_timeout(const struct link *link)
{
    const struct node *node = link->node;
    if (link->target && link_failures_find(&node->failures, link->target, LINK_FAILURE_SILENCE))
        return min_u64(HANDSHAKE_TIMEOUT, node->heartbeat_timeout / 4);
    return HANDSHAKE_TIMEOUT;
}

void handshake_begin(struct link *link)
{
    link_set_deadline(link, choose_timeout(link), link_on_timeout);
    if (link->is_dialer || !link_enter_state(link, LINK_AWAITING_HELLO))
        return;

    struct error err;
    if (!send_challenge(link, &err))
        link_close(link, &err);
}

bool handshake_receive(struct link *link, const struct message *message, struct error *err)
{
    if (message->type == MSG_challenge && link->state == LINK_AWAITING_CHALLENGE)
        return on_challenge(link, &message->challenge, err);
    if (message->type == MSG_hello && link->state == LINK_AWAITING_HELLO)
        return on_hello(link, &message->hello, err);
    if (message->type == MSG_welcome && link->state == LINK_AWAITING_WELCOME)
        return on_welcome(link, &message->welcome, err);
    return message_unexpected(message, err);
}
