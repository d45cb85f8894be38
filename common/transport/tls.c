#include "common/transport/tls.h"

#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/ssl.h>

/* Well within what AES-GCM may safely seal with one key. */
#define BYTES_PER_KEY GIB

static const unsigned char identity[] = "treadle";

struct tls_key {
    SSL_CTX *context;
    uint8_t psk[32];
};

struct tls {
    SSL *ssl;
    SSL_SESSION *psk;
    bool has_shaken_hands; /* SSL_is_init_finished() lapses at each change of keys */
    struct bytes held;
    uint64_t sealed_with_key;
};

static const char *reason_of(unsigned long code)
{
    const char *reason = ERR_reason_error_string(code);
    return reason ? reason : "the other end has closed it";
}

static void *fail_to_start(struct error *err)
{
    error_set(err, TREADLE_SYSTEM, "cannot start TLS: %s", reason_of(ERR_get_error()));
    return NULL;
}

/* ---- The key ---- */

static SSL_SESSION *psk_of(SSL *ssl)
{
    const struct tls *tls = SSL_get_app_data(ssl);
    return SSL_SESSION_dup(tls->psk);
}

static int offer_psk(SSL *ssl, const EVP_MD *digest, const unsigned char **name, size_t *name_size,
                     SSL_SESSION **session)
{
    (void)digest;
    *name = identity;
    *name_size = sizeof identity - 1;
    return (*session = psk_of(ssl)) != NULL;
}

static int find_psk(SSL *ssl, const unsigned char *name, size_t name_size, SSL_SESSION **session)
{
    (void)name, (void)name_size; /* there is only one, and the peer has to prove that it has it */
    return (*session = psk_of(ssl)) != NULL;
}

static int distrust(X509_STORE_CTX *certificates, void *unused)
{
    (void)certificates, (void)unused;
    return false;
}

struct tls_key *tls_key_create(struct span secret, struct error *err)
{
    static const unsigned char label[] = "treadle tls psk";
    struct tls_key *key = calloc(1, sizeof *key);
    SSL_CTX *context = key ? key->context = SSL_CTX_new(TLS_method()) : NULL;
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") ||
        !SSL_CTX_set_num_tickets(context, 0) ||
        !HMAC(EVP_sha256(), secret.data, (int)secret.size, label, sizeof label - 1, key->psk,
              NULL)) {
        tls_key_destroy(key);
        return fail_to_start(err);
    }
    SSL_CTX_clear_options(context, SSL_OP_ALLOW_NO_DHE_KEX);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_psk_use_session_callback(context, offer_psk);
    SSL_CTX_set_psk_find_session_callback(context, find_psk);
    SSL_CTX_set_cert_verify_callback(context, distrust, NULL);
    return key;
}

void tls_key_destroy(struct tls_key *key)
{
    if (!key)
        return;
    SSL_CTX_free(key->context);
    explicit_bzero(key, sizeof *key);
    free(key);
}

/* ---- A stream ---- */

static bool set_up(struct tls *tls, const struct tls_key *key)
{
    static const unsigned char aes_128_gcm_sha256[] = {0x13, 0x01};
    tls->ssl = SSL_new(key->context);
    tls->psk = SSL_SESSION_new();
    if (!tls->ssl || !tls->psk)
        return false;
    SSL_set_bio(tls->ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    return SSL_get_rbio(tls->ssl) && SSL_get_wbio(tls->ssl) && SSL_set_app_data(tls->ssl, tls) &&
           SSL_SESSION_set1_master_key(tls->psk, key->psk, sizeof key->psk) &&
           SSL_SESSION_set_cipher(tls->psk, SSL_CIPHER_find(tls->ssl, aes_128_gcm_sha256)) &&
           SSL_SESSION_set_protocol_version(tls->psk, TLS1_3_VERSION);
}

struct tls *tls_create(const struct tls_key *key, bool is_dialer, struct error *err)
{
    struct tls *tls = calloc(1, sizeof *tls);
    ERR_clear_error();
    if (!tls || !set_up(tls, key)) {
        tls_destroy(tls);
        return fail_to_start(err);
    }
    /* Otherwise a listener could pass the PSK over, and show any certificate instead. */
    SSL_set_verify(tls->ssl, is_dialer ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, NULL);
    (is_dialer ? SSL_set_connect_state : SSL_set_accept_state)(tls->ssl);
    if (SSL_get_error(tls->ssl, SSL_do_handshake(tls->ssl)) == SSL_ERROR_WANT_READ)
        return tls;
    tls_destroy(tls);
    return fail_to_start(err);
}

void tls_destroy(struct tls *tls)
{
    if (!tls)
        return;
    SSL_free(tls->ssl);
    SSL_SESSION_free(tls->psk);
    bytes_free(&tls->held);
    free(tls);
}

/* Damage on the way costs only this connection, so all but a wrong secret is worth another try. */
static bool explain(struct error *err)
{
    unsigned long code = ERR_get_error();
    int reason = ERR_GET_REASON(code);
    if (reason == SSL_R_BINDER_DOES_NOT_VERIFY || reason == SSL_R_TLSV1_ALERT_DECRYPT_ERROR ||
        reason == SSL_R_SSLV3_ALERT_ILLEGAL_PARAMETER)
        return fail(err, TREADLE_DENIED, "wrong secret: the two ends have different cluster files");
    return fail(err, TREADLE_UNREACHABLE, "TLS failed: %s", reason_of(code));
}

static bool seal(struct tls *tls, struct span plain, struct error *err)
{
    ERR_clear_error();
    if (tls->sealed_with_key > BYTES_PER_KEY &&
        SSL_key_update(tls->ssl, SSL_KEY_UPDATE_NOT_REQUESTED))
        tls->sealed_with_key = 0;
    tls->sealed_with_key += plain.size;
    return plain.size == 0 || SSL_write(tls->ssl, plain.data, (int)plain.size) > 0 || explain(err);
}

bool tls_write(struct tls *tls, struct span plain, struct error *err)
{
    if (tls->has_shaken_hands)
        return seal(tls, plain, err);
    return bytes_append(&tls->held, plain.data, plain.size) || fail_memory(err);
}

ssize_t tls_read(struct tls *tls, void *plain, size_t capacity, struct error *err)
{
    size_t count = 0;
    ERR_clear_error();
    if (!SSL_read_ex(tls->ssl, plain, capacity, &count) &&
        SSL_get_error(tls->ssl, 0) != SSL_ERROR_WANT_READ && !explain(err))
        return -1;
    if (!tls->has_shaken_hands && SSL_is_init_finished(tls->ssl)) {
        tls->has_shaken_hands = true;
        if (!seal(tls, bytes_span(&tls->held), err))
            return -1;
        bytes_free(&tls->held);
    }
    return (ssize_t)count;
}

bool tls_feed(struct tls *tls, struct span sealed)
{
    return BIO_write(SSL_get_rbio(tls->ssl), sealed.data, (int)sealed.size) == (int)sealed.size;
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

void tls_take_output(struct tls *tls, void *sealed)
{
    BIO_read(SSL_get_wbio(tls->ssl), sealed, (int)tls_output_size(tls));
}
