/*
 * listener: challenge (its nonce)
 * dialer:   hello     (its nonce, and an HMAC of both under the secret)
 * listener: welcome   (an HMAC of both, under another label)
 *
 * The dialer proves itself first, so that a stranger gets nothing to work on. Through a relay it
 * does all this twice on one socket: with the scheduler, and then with the worker.
 *
 * Unless the cluster encrypts nothing, TLS starts after the challenge. A link within a host leaves
 * it again after the welcome. That is agreed inside TLS, where nobody on the path has a say.
 */
#include "common/transport/tcp.h"
#include "proto/link/link_internal.h"

#include <endian.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <stdio.h>
#include <unistd.h>

#define HANDSHAKE_TIME (5 * SECOND)

enum side {
    LISTENER,
    DIALER
};

struct proof {
    uint8_t bytes[32];
};

static void note_claims(struct link *link, const struct msg_hello *hello)
{
    const uint64_t claims[] = {htole64(hello->role), htole64(hello->id), htole64(hello->epoch),
                               htole64(hello->target)};
    memcpy(link->claims, claims, sizeof link->claims);
}

/*
 * It covers who is calling whom. Otherwise a stranger that had taken a dead worker's port could
 * pass the proofs that arrive there on to the scheduler, as its own.
 */
static bool make_proof(const struct link *link, enum side side, struct proof *proof,
                       struct error *err)
{
    uint8_t label = side == DIALER ? 'D' : 'L';
    uint8_t transcript[1 + sizeof link->nonces + sizeof link->claims] = {label};
    memcpy(mempcpy(transcript + 1, link->nonces, sizeof link->nonces), link->claims,
           sizeof link->claims);
    return HMAC(EVP_sha256(), link->node->secret, SECRET_SIZE, transcript, sizeof transcript,
                proof->bytes, NULL) ||
           fail(err, TREADLE_SYSTEM, "OpenSSL cannot compute an HMAC");
}

static bool check_proof(const struct link *link, enum side side, struct span offered,
                        struct error *err)
{
    struct proof expected;
    if (!make_proof(link, side, &expected, err))
        return false;
    if (offered.size != sizeof expected ||
        CRYPTO_memcmp(offered.data, &expected, offered.size) != 0)
        return fail(err, TREADLE_DENIED, "wrong secret: the two ends have different cluster files");
    return true;
}

static bool make_nonce(struct link *link, enum side side, struct error *err)
{
    return RAND_bytes(link->nonces[side], NONCE_SIZE) == 1 ||
           fail(err, TREADLE_SYSTEM, "OpenSSL has no random numbers");
}

static bool take_nonce(struct link *link, enum side side, struct span nonce, struct error *err)
{
    if (nonce.size != NONCE_SIZE)
        return fail(err, TREADLE_PROTOCOL, "malformed frame: a nonce of %zu bytes", nonce.size);
    memcpy(link->nonces[side], nonce.data, NONCE_SIZE);
    return true;
}

static bool check_version(uint64_t newest, uint64_t oldest, struct error *err)
{
    if (newest >= OLDEST_PROTOCOL_VERSION && oldest <= PROTOCOL_VERSION)
        return true;
    return fail(
        err, TREADLE_UNSUPPORTED,
        "the releases are too far apart: one speaks protocol %lu to %lu, the other %d to %d",
        oldest, newest, OLDEST_PROTOCOL_VERSION, PROTOCOL_VERSION);
}

static void meet(struct link *link, const char *name, const char *host, uint64_t network)
{
    snprintf(link->peer_name, NAME_LIMIT + 1, "%s", name);
    snprintf(link->peer_place.host, sizeof link->peer_place.host, "%s", host);
    link->peer_place.network = network;
    link_trust(link);
}

/*
 * The addresses alone would take a tunnel or a relay for a neighbour, and the place alone a clone
 * of this virtual machine. A go-between shows in that the two ends see different sockets.
 */
static bool is_within_host(const struct link *link, const struct msg_hello *hello)
{
    union address ours = tcp_local_address(link->tcp), theirs = tcp_peer_address(link->tcp);
    return link_is_local(link) && strcmp(hello->origin, address_format(&theirs).text) == 0 &&
           (address_is_loopback(&theirs) || address_same_host(&ours, &theirs));
}

/* A worker that has just been silent gets little time, since its buffers may be had elsewhere. */
static uint64_t handshake_time(const struct link *link)
{
    const struct node *node = link->node;
    if (link->target && mishap_find(&node->mishaps, link->target, PEER_WAS_SILENT))
        return min_u64(HANDSHAKE_TIME, node->heartbeat_timeout / 4);
    return HANDSHAKE_TIME;
}

static bool challenge(struct link *link, struct error *err)
{
    bool encrypts = link->node->encryption != ENCRYPT_NOTHING;
    if (!make_nonce(link, LISTENER, err))
        return false;
    SAY(link, link->tcp, challenge, .version = PROTOCOL_VERSION,
        .oldest_version = OLDEST_PROTOCOL_VERSION, .nonce = {link->nonces[LISTENER], NONCE_SIZE},
        .encrypts = encrypts);
    return !encrypts || tcp_start_tls(link->tcp, link->node->tls, false, err);
}

void handshake_begin(struct link *link)
{
    link_set_deadline(link, handshake_time(link), link_on_silence);
    if (link->is_dialer || link->state >= LINK_FAILED)
        return;

    struct error err;
    link->state = LINK_AWAITING_HELLO;
    if (!challenge(link, &err))
        link_close(link, &err);
}

/* The cluster file may be about to change, so another try is worth while. */
static bool check_encryption(const struct node *node, bool peer_encrypts, struct error *err)
{
    return peer_encrypts || node->encryption == ENCRYPT_NOTHING ||
           fail(err, TREADLE_UNREACHABLE,
                "it does not encrypt, but the cluster file says encrypt: %s",
                encryption_name(node->encryption));
}

static bool on_challenge(struct link *link, const struct msg_challenge *challenge,
                         struct error *err)
{
    const struct node *node = link->node;
    struct proof proof;
    union address address = tcp_local_address(link->tcp);
    struct address_text origin = address_format(&address);
    struct msg_hello hello = {
        .version = PROTOCOL_VERSION,
        .oldest_version = OLDEST_PROTOCOL_VERSION,
        .nonce = {link->nonces[DIALER], NONCE_SIZE},
        .proof = {&proof, sizeof proof},
        .role = node->role,
        .name = node->name,
        .id = node->id,
        .epoch = node->epoch,
        .target = link->target,
        .boot_id = node->place.host,
        .network = node->place.network,
        .origin = origin.text,
        .stays_in_tls = node->encryption == ENCRYPT_EVERYTHING,
        .process = (uint64_t)getpid(),
        .process_space = node->place.process_space,
        .user = node->place.user,
    };
    note_claims(link, &hello);
    if (!check_version(challenge->version, challenge->oldest_version, err) ||
        !check_encryption(node, challenge->encrypts, err) ||
        !take_nonce(link, LISTENER, challenge->nonce, err) || !make_nonce(link, DIALER, err) ||
        !make_proof(link, DIALER, &proof, err) ||
        (challenge->encrypts && !tcp_start_tls(link->tcp, node->tls, true, err)))
        return false;

    link->state = LINK_AWAITING_WELCOME;
    link_say(link, link->tcp, MSG_hello, &hello);
    return true;
}

static bool on_hello(struct link *link, const struct msg_hello *hello, struct error *err)
{
    const struct node *node = link->node;
    struct proof proof;
    note_claims(link, hello);
    if (!check_version(hello->version, hello->oldest_version, err) ||
        !take_nonce(link, DIALER, hello->nonce, err) ||
        !check_proof(link, DIALER, hello->proof, err) || !make_proof(link, LISTENER, &proof, err))
        return false;
    meet(link, hello->name, hello->boot_id, hello->network);
    link->peer_place.process_space = hello->process_space;
    link->peer_place.user = hello->user;
    link->is_within_host = is_within_host(link, hello);
    if (link->is_within_host && hello->process_space &&
        hello->process_space == node->place.process_space && hello->process <= INT_MAX)
        link->peer_process = (int)hello->process;

    struct msg_welcome welcome = {
        .proof = {&proof, sizeof proof},
        .name = node->name,
        .boot_id = node->place.host,
        .network = node->place.network,
        .transport = node->settings->transport,
        .leaves_tls =
            link->is_within_host && node->encryption != ENCRYPT_EVERYTHING && !hello->stays_in_tls,
        .encryption = node->encryption,
        .heartbeat_timeout = node->heartbeat_timeout,
        .fetch_retry_timeout = node->fetch_retry_timeout,
    };
    if (!link->events->greet(link, hello, &welcome, err))
        return false;
    link->peer_id = welcome.your_id ? welcome.your_id : hello->id;
    link->is_newcomers = hello->id == 0;
    link_say(link, link->tcp, MSG_welcome, &welcome);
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

/* A copy of the cluster file may be older than the scheduler's choice to encrypt. */
static void follow_scheduler(struct node *node, const struct msg_welcome *welcome)
{
    heartbeat_set_timeout(node, max_u64(welcome->heartbeat_timeout, SHORTEST_HEARTBEAT_TIMEOUT));
    node->fetch_retry_timeout = welcome->fetch_retry_timeout;
    node->encryption = max_u64(node->encryption, min_u64(welcome->encryption, ENCRYPT_EVERYTHING));
}

static bool on_welcome(struct link *link, const struct msg_welcome *welcome, struct error *err)
{
    if (!check_proof(link, LISTENER, welcome->proof, err))
        return false;
    if (link->is_relayed && !link->reached_relay) {
        link->reached_relay = true;
        tcp_stop_tls(link->tcp);
        link->state = LINK_AWAITING_CHALLENGE;
        return true;
    }
    meet(link, welcome->name, welcome->boot_id, welcome->network);
    if (welcome->leaves_tls)
        tcp_stop_tls(link->tcp);
    if (!link->target)
        follow_scheduler(link->node, welcome);
    link->peer_needs_ucx = welcome->transport == TRANSPORT_UCX;
    if (link->events->welcomed && !link->events->welcomed(link, welcome, err))
        return false;
    upgrade_begin(link);
    return true;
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
