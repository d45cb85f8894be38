/*
 * Runs OpenSSL between two memory BIOs. OpenSSL takes a pre-shared key (PSK) in the form of a
 * session to resume, so each stream builds such a session from the key, and hands out copies of it.
 */
#include "common/transport/tls.h"

#include "common/base/bytes.h"

#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <openssl/ssl.h>

/* A stream changes its key after this much, which is well within what is safe for AES-GCM. */
#define BYTES_PER_KEY GIB

struct tls_key {
    SSL_CTX *context;
    uint8_t psk[SHA256_DIGEST_LENGTH];
};

struct tls {
    SSL *ssl;
    SSL_SESSION *psk;
    bool is_established;     /* unlike SSL_is_init_finished(), it stays true while keys change */
    struct bytes queued;     /* plaintext that was written before the handshake ended */
    uint64_t bytes_with_key; /* encrypted since the key last changed */
};

static const char *describe_openssl_error(unsigned long code)
{
    const char *reason = ERR_reason_error_string(code);
    return reason ? reason : "the other end has closed it";
}

static void set_start_error(struct error *err)
{
    error_set(err, TREADLE_SYSTEM, "cannot start TLS: %s", describe_openssl_error(ERR_get_error()));
}

/* ---- The key ---- */

static SSL_SESSION *copy_psk(SSL *ssl)
{
    const struct tls *tls = SSL_get_app_data(ssl);
    return SSL_SESSION_dup(tls->psk);
}

/* OpenSSL asks the dialer which PSK to offer. */
static int offer_psk(SSL *ssl, const EVP_MD *digest, const unsigned char **name, size_t *name_size,
                     SSL_SESSION **session)
{
    (void)digest;
    static const unsigned char identity[] = "treadle";
    *name = identity;
    *name_size = sizeof identity - 1;
    *session = copy_psk(ssl);
    return *session != NULL;
}

/* OpenSSL asks the listener for a PSK by name. There is only one, whatever the dialer calls it. */
static int find_psk(SSL *ssl, const unsigned char *name, size_t name_size, SSL_SESSION **session)
{
    (void)name, (void)name_size;
    *session = copy_psk(ssl);
    return *session != NULL;
}

static int reject_certificates(X509_STORE_CTX *certificates, void *unused)
{
    (void)certificates, (void)unused;
    return false;
}

static bool init_key(struct tls_key *key, struct span secret)
{
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    key->context = context;
    if (!context)
        return false;
    if (!SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") ||
        !SSL_CTX_set_num_tickets(context, 0))
        return false;

    static const unsigned char label[] = "treadle tls psk";
    if (!HMAC(EVP_sha256(), secret.data, (int)secret.size, label, sizeof label - 1, key->psk, NULL))
        return false;

    SSL_CTX_clear_options(context, SSL_OP_ALLOW_NO_DHE_KEX);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_psk_use_session_callback(context, offer_psk);
    SSL_CTX_set_psk_find_session_callback(context, find_psk);
    SSL_CTX_set_cert_verify_callback(context, reject_certificates, NULL);
    return true;
}

struct tls_key *tls_key_create(struct span secret, struct error *err)
{
    struct tls_key *key = calloc(1, sizeof *key);
    if (key && init_key(key, secret))
        return key;
    tls_key_destroy(key);
    set_start_error(err);
    return NULL;
}

void tls_key_destroy(struct tls_key *key)
{
    if (!key)
        return;
    SSL_CTX_free(key->context);
    explicit_bzero(key, sizeof *key);
    free(key);
}

/* ---- Creating a stream ---- */

static bool init_stream(struct tls *tls, const struct tls_key *key)
{
    tls->ssl = SSL_new(key->context);
    tls->psk = SSL_SESSION_new();
    if (!tls->ssl || !tls->psk)
        return false;

    SSL_set_bio(tls->ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    if (!SSL_get_rbio(tls->ssl) || !SSL_get_wbio(tls->ssl) || !SSL_set_app_data(tls->ssl, tls))
        return false;

    static const unsigned char aes_128_gcm_sha256[] = {0x13, 0x01};
    return SSL_SESSION_set1_master_key(tls->psk, key->psk, sizeof key->psk) &&
           SSL_SESSION_set_cipher(tls->psk, SSL_CIPHER_find(tls->ssl, aes_128_gcm_sha256)) &&
           SSL_SESSION_set_protocol_version(tls->psk, TLS1_3_VERSION);
}

static bool start_handshake(SSL *ssl, enum tls_role role)
{
    if (role == TLS_DIALER) {
        /* Without verification, a listener could ignore the PSK and show any certificate. */
        SSL_set_verify(ssl, SSL_VERIFY_PEER, NULL);
        SSL_set_connect_state(ssl);
    } else {
        SSL_set_verify(ssl, SSL_VERIFY_NONE, NULL);
        SSL_set_accept_state(ssl);
    }
    return SSL_get_error(ssl, SSL_do_handshake(ssl)) == SSL_ERROR_WANT_READ;
}

struct tls *tls_create(const struct tls_key *key, enum tls_role role, struct error *err)
{
    struct tls *tls = calloc(1, sizeof *tls);
    ERR_clear_error();
    if (tls && init_stream(tls, key) && start_handshake(tls->ssl, role))
        return tls;
    tls_destroy(tls);
    set_start_error(err);
    return NULL;
}

void tls_destroy(struct tls *tls)
{
    if (!tls)
        return;
    SSL_free(tls->ssl);
    SSL_SESSION_free(tls->psk);
    bytes_free(&tls->queued);
    free(tls);
}

/* ---- Reading and writing ---- */

/*
 * Data that was damaged in transit costs only this connection. So every failure but a wrong secret
 * is reported as transient, and the caller may try again.
 */
static void set_stream_error(struct error *err)
{
    unsigned long code = ERR_get_error();
    int reason = ERR_GET_REASON(code);
    if (reason == SSL_R_BINDER_DOES_NOT_VERIFY || reason == SSL_R_TLSV1_ALERT_DECRYPT_ERROR ||
        reason == SSL_R_SSLV3_ALERT_ILLEGAL_PARAMETER)
        error_set(err, TREADLE_DENIED, "wrong secret: the two ends have different cluster files");
    else
        error_set(err, TREADLE_UNREACHABLE, "TLS failed: %s", describe_openssl_error(code));
}

static bool encrypt_to_output(struct tls *tls, struct span plaintext, struct error *err)
{
    ERR_clear_error();
    if (tls->bytes_with_key > BYTES_PER_KEY &&
        SSL_key_update(tls->ssl, SSL_KEY_UPDATE_NOT_REQUESTED))
        tls->bytes_with_key = 0;
    tls->bytes_with_key += plaintext.size;
    if (plaintext.size > 0 && SSL_write(tls->ssl, plaintext.data, (int)plaintext.size) <= 0) {
        set_stream_error(err);
        return false;
    }
    return true;
}

bool tls_write(struct tls *tls, struct span plaintext, struct error *err)
{
    if (tls->is_established)
        return encrypt_to_output(tls, plaintext, err);
    if (!bytes_append(&tls->queued, plaintext.data, plaintext.size))
        return fail_memory(err);
    return true;
}

bool tls_feed(struct tls *tls, struct span ciphertext)
{
    int size = (int)ciphertext.size;
    return BIO_write(SSL_get_rbio(tls->ssl), ciphertext.data, size) == size;
}

ssize_t tls_read(struct tls *tls, void *plaintext, size_t capacity, struct error *err)
{
    size_t count = 0;
    ERR_clear_error();
    int result = SSL_read_ex(tls->ssl, plaintext, capacity, &count);
    if (result == 0 && SSL_get_error(tls->ssl, result) != SSL_ERROR_WANT_READ) {
        set_stream_error(err);
        return -1;
    }
    if (!tls->is_established && SSL_is_init_finished(tls->ssl)) {
        tls->is_established = true;
        if (!encrypt_to_output(tls, bytes_span(&tls->queued), err))
            return -1;
        bytes_free(&tls->queued);
    }
    return (ssize_t)count;
}

struct span tls_unread(const struct tls *tls)
{
    char *data = NULL;
    long size = BIO_get_mem_data(SSL_get_rbio(tls->ssl), &data);
    return (struct span){data, (size_t)size};
}

size_t tls_output_size(const struct tls *tls)
{
    return BIO_ctrl_pending(SSL_get_wbio(tls->ssl));
}

void tls_take_output(struct tls *tls, void *ciphertext)
{
    BIO_read(SSL_get_wbio(tls->ssl), ciphertext, (int)tls_output_size(tls));
}
