/* The errand that sends one batch of records to a sink. */
#include "services/credd/worker/errands/sink.h"

#include <inttypes.h>
#include <nettle/hmac.h>
#include <poll.h>

#include "libipc/loop.h"
#include "services/common/base64.h"
#include "services/common/client_certificate.h"
#include "services/common/clock.h"
#include "services/common/digest.h"
#include "services/common/relay/relay.h"
#include "services/common/sink.h"
#include "services/credd/worker/sinks/formats.h"

#define BATCH_BYTES_MAX MIB
#define READ_PATIENCE_MS 5000
/* Beyond a handshake's time, for a syslog server to turn this client away. */
#define REFUSAL_TIME (200 * MSEC)

static int read_items(int fd, json_object **ret, Error *error) {
    AUTO_BUFFER Buffer text = {0};

    while (text.size < BATCH_BYTES_MAX &&
           poll(&(struct pollfd){fd, POLLIN}, 1, READ_PATIENCE_MS) > 0 &&
           buffer_read(&text, fd, 64 * KIB) > 0)
        continue;
    *ret = json_tokener_parse(buffer_text(&text));
    return json_length(*ret) > 0 ? 0
                                 : ERROR_SET(error, ERR_UNAVAILABLE, "the records were cut off");
}

/* HTTP */

/* As the Standard Webhooks specification has it. The same batch has the same id. */
static void add_signature(const char *token, const Buffer *body, Buffer *fields) {
    const char *encoded = after_prefix(token, SINK_KEY_PREFIX);
    uint8_t mac[SHA256_DIGEST_SIZE];
    AUTO_BUFFER Buffer key = {0};
    struct hmac_sha256_ctx hmac;
    char id[DIGEST_TEXT_SIZE];
    uint64_t now = time_now() / SEC;

    if (encoded)
        base64_decode(encoded, &key);
    else
        buffer_add(&key, token);
    digest_in_hex(body->data, body->size, id);
    AUTO_FREE char *head = text_format("msg_%.32s.%" PRIu64 ".", id, now);
    hmac_sha256_set_key(&hmac, key.size, (const uint8_t *)key.data);
    hmac_sha256_update(&hmac, strlen(head), (const uint8_t *)head);
    hmac_sha256_update(&hmac, body->size, (const uint8_t *)body->data);
    hmac_sha256_digest(&hmac, sizeof(mac), mac);

    AUTO_FREE char *signature = base64_encode(mac, sizeof(mac));
    buffer_printf(fields,
                  "webhook-id: msg_%.32s\r\nwebhook-timestamp: %" PRIu64
                  "\r\nwebhook-signature: v1,%s\r\n",
                  id, now, signature);
}

static int post(Errand *errand, const char *url, Buffer *body, Buffer *fields, Error *error) {
    if (https_url_parse("its address", url, &errand->url, error) < 0 ||
        socket_connect_tls(&errand->socket, errand->url.endpoint.host, relay_roots(), error) < 0)
        return -EIO;
    int status = errand_ask(errand,
                            &(ErrandRequest){"POST", errand_target(errand), buffer_text(fields),
                                             "application/json", buffer_text(body)},
                            error);
    return status < 0 ? status : status / 100 == 2 ? 0 : errand_refused(status, NULL, error);
}

/* Syslog */

static ClientCertificate certificate;

/* NOLINTNEXTLINE(readability-function-size): GnuTLS fixes the parameters */
static int show_certificate(gnutls_session_t session, const gnutls_datum_t *issuers, int count,
                            const gnutls_pk_algorithm_t *algorithms, int algorithm_count,
                            gnutls_pcert_st **ret_chain, unsigned *ret_length,
                            gnutls_privkey_t *ret_key) {
    *ret_chain = certificate.chain;
    *ret_length = certificate.count;
    *ret_key = certificate.key;
    return 0;
}

/* Syslog acknowledges nothing. A server that ends the connection when asked to, and not before, has
 * read all that came before the request. */
static int send_frames(Errand *errand, Buffer *frames, Error *error) {
    uint64_t began = time_now();

    if (*errand->value && client_certificate_parse(errand->value, &certificate, error) < 0)
        return -EINVAL;
    gnutls_certificate_set_retrieve_function2(relay_roots(), show_certificate);
    if (socket_connect_tls(&errand->socket, json_string(errand->params, "host"), relay_roots(),
                           error) < 0)
        return -EIO;
    uint64_t pause = MIN_OF(time_now() - began, 2 * SEC) + REFUSAL_TIME;
    return socket_send(&errand->socket, frames) && socket_end_tls(&errand->socket, pause)
               ? 0
               : ERROR_SET(error, ERR_UNAVAILABLE,
                           "it did not take the records; it may want another client certificate");
}

int sink_deliver(Errand *errand, int records, Error *error) {
    const char *type = json_string(errand->params, "type");
    bool ocsf = streq(json_string(errand->params, "format"), "ocsf");
    const char *url = json_string(errand->params, "url");
    AUTO_JSON json_object *items = NULL;
    AUTO_BUFFER Buffer fields = {0};
    AUTO_BUFFER Buffer body = {0};

    if (read_items(records, &items, error) < 0)
        return -EIO;
    if (streq(type, SINK_SYSLOG)) {
        format_syslog(items, ocsf, &body);
        return send_frames(errand, &body, error);
    }
    if (streq(type, SINK_CHAT)) {
        format_chat(items, &body);
        return post(errand, errand->value, &body, &fields, error);
    }
    if (streq(type, SINK_WEBHOOK)) {
        format_webhook(items, ocsf, &body);
        add_signature(errand->value, &body, &fields);
        return post(errand, url, &body, &fields, error);
    }

    format_otlp(items, ocsf, &body);
    if (json_member(errand->params, "field"))
        buffer_printf(&fields, "%s\r\n", json_string(errand->params, "field"));
    if (post(errand, url, &body, &fields, error) < 0)
        return -EIO;
    int64_t rejected =
        json_integer(json_member(errand->json, "partialSuccess"), "rejectedLogRecords");
    if (rejected > 0)
        json_object_object_add(errand->result, "rejected",
                               json_int(MIN_OF(rejected, (int64_t)json_length(items))));
    return 0;
}
