/* One request to the HTTP API. */
#include "cli/client/api.h"

#include <arpa/inet.h>

#include "cli/base/output.h"
#include "cli/base/terminal.h"
#include "libipc/loop.h"
#include "services/common/id.h"

#define RESPONSE_MAX (256 * MIB)
#define STREAM_BUFFER (256L * 1024)
#define CONNECT_SECONDS 30L
/* A create may have to boot a base snapshot first. */
#define RESPONSE_SECONDS 1900L

typedef struct Transfer {
    CURL *curl;
    const Request *request;
    const atomic_bool *cancelled;
    Buffer response;
    uint64_t interrupted_at;
    bool failed; /* on our side, as the error says */
    Error *error;
} Transfer;

static long status_of(const Transfer *transfer) {
    long status = 0;

    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t on_download(char *data, size_t one, size_t size, void *userdata) {
    Transfer *transfer = userdata;
    const Request *request = transfer->request;
    int r = 0;

    if (request->consume && status_of(transfer) / 100 == 2)
        r = request->consume(data, size, request->userdata, transfer->error);
    else if (transfer->response.size > RESPONSE_MAX)
        r = ERROR_SET(transfer->error, ERR_INTERNAL, "the server's answer is too large");
    else
        buffer_append(&transfer->response, data, size);
    transfer->failed = r < 0;
    return r < 0 ? 0 : size;
}

static size_t on_upload(char *data, size_t one, size_t size, void *userdata) {
    Transfer *transfer = userdata;

    int r = transfer->request->produce(data, size, transfer->request->userdata, transfer->error);
    transfer->failed = r < 0;
    return r < 0 ? CURL_READFUNC_ABORT : (size_t)r;
}

static int on_progress(void *userdata, curl_off_t to_receive, curl_off_t received,
                       curl_off_t to_send, curl_off_t sent) {
    Transfer *transfer = userdata;

    if (!interrupted && !(transfer->cancelled && *transfer->cancelled))
        return 0;
    if (!transfer->interrupted_at)
        transfer->interrupted_at = loop_now();
    return loop_now() - transfer->interrupted_at >= transfer->request->interrupt_grace;
}

bool url_is_loopback(const char *url) {
    CURLU *parsed = must(curl_url());
    struct in_addr address;
    char *host = NULL;

    bool local = curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK &&
                 curl_url_get(parsed, CURLUPART_HOST, &host, 0) == CURLUE_OK &&
                 (strcasecmp(host, "localhost") == 0 || streq(host, "[::1]") ||
                  (inet_pton(AF_INET, host, &address) == 1 &&
                   ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET));
    curl_free(host);
    curl_url_cleanup(parsed);
    return local;
}

/* Redirects are not followed, which is libcurl's default: the key goes to one server only. */
static void configure(const Api *api, Transfer *transfer) {
    const Request *request = transfer->request;
    AUTO_FREE char *url = text_format("%s/api/v1%s", api->url, request->path);
    bool streams = request->consume || request->produce;
    long only_once = !streq(request->method, "GET") && !streq(request->method, "PUT");
    CURL *curl = transfer->curl;

    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "bulkhead/" BULKHEAD_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    /* On a reused connection that breaks, libcurl would send the request a second time. */
    curl_easy_setopt(curl, CURLOPT_FORBID_REUSE, only_once);
    curl_easy_setopt(curl, CURLOPT_FRESH_CONNECT, only_once);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, streams ? 0L : RESPONSE_SECONDS);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_download);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, transfer);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    if (api->roots) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, api->roots);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    if (request->body)
        curl_easy_setopt(curl, CURLOPT_COPYPOSTFIELDS, json_text(request->body));
    if (streams)
        curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, STREAM_BUFFER);
    if (request->produce) {
        curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, STREAM_BUFFER);
        curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_upload);
        curl_easy_setopt(curl, CURLOPT_READDATA, transfer);
    }
    if (*api->installation.state_dir || url_is_loopback(api->url))
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
}

static int error_from_curl(const Api *api, CURLcode code, Error *error) {
    if (code == CURLE_COULDNT_CONNECT || code == CURLE_COULDNT_RESOLVE_HOST)
        return ERROR_SET(
            error, ERR_UNAVAILABLE,
            "cannot reach %s: %s; check BULKHEAD_URL, and `bulkhead status` on the host", api->url,
            curl_easy_strerror(code));
    if (code == CURLE_PEER_FAILED_VERIFICATION)
        return ERROR_SET(
            error, ERR_UNAVAILABLE,
            "the certificate of %s is not trusted; BULKHEAD_CA_CERT must hold its root, "
            "and api.names on the host must list that name",
            api->url);
    if (code != CURLE_OK)
        return ERROR_SET(error, ERR_UNAVAILABLE, "the request to %s failed: %s", api->url,
                         curl_easy_strerror(code));
    return 0;
}

void api_add_headers(const Api *api, Buffer *lines) {
    AUTO_FREE char *reason = must(strdup(getenv_or("BULKHEAD_REASON", "")));

    for (char *at = reason; *at; at++)
        if ((unsigned char)*at < ' ' || *at == '\x7f')
            *at = ' ';
    if (api->key)
        buffer_printf(lines, "Authorization: Bearer %s\r\n", api->key);
    if (api->project)
        buffer_printf(lines, "X-Bulkhead-In-Project: %s\r\n", api->project);
    if (*reason)
        buffer_printf(lines, "X-Bulkhead-Reason: %s\r\n", reason);
}

static int perform(const Api *api, Transfer *transfer, Error *error) {
    struct curl_slist *headers = NULL;
    AUTO_BUFFER Buffer lines = {0};
    const Request *request = transfer->request;

    api_add_headers(api, &lines);
    for (char *rest = buffer_text(&lines), *line; (line = strtok_r(rest, "\r\n", &rest));)
        headers = must(curl_slist_append(headers, line));
    headers = must(curl_slist_append(headers, "Expect:"));
    if (request->body)
        headers = must(curl_slist_append(headers, "Content-Type: application/json"));
    if (request->produce)
        headers = must(curl_slist_append(headers, "Content-Type: application/octet-stream"));
    if (request->header)
        headers = must(curl_slist_append(headers, request->header));
    configure(api, transfer);
    curl_easy_setopt(transfer->curl, CURLOPT_HTTPHEADER, headers);
    CURLcode code = curl_easy_perform(transfer->curl);
    curl_slist_free_all(headers);
    return transfer->failed ? -EINVAL : error_from_curl(api, code, error);
}

static int not_bulkhead(const Api *api, long status, Error *error) {
    return ERROR_SET(error, ERR_INTERNAL,
                     "%s answered with HTTP status %ld, but not as Bulkhead does; check "
                     "BULKHEAD_URL",
                     api->url, status);
}

int api_parse_error(const Api *api, long status, Buffer *body, Error *error) {
    AUTO_JSON json_object *refusal = NULL;

    if (json_parse_object(buffer_text(body), body->size, &refusal, error) < 0 ||
        !*json_string(refusal, "message"))
        return not_bulkhead(api, status, error);
    return ERROR_SET(error, error_from_name(json_string(refusal, "code")), "%s",
                     json_string(refusal, "message"));
}

static int parse_response(const Api *api, Transfer *transfer, json_object **ret, Error *error) {
    Buffer *body = &transfer->response;
    long status = status_of(transfer);

    if (status / 100 != 2)
        return api_parse_error(api, status, body, error);
    if (ret && json_parse_object(buffer_text(body), body->size, ret, error) < 0)
        return not_bulkhead(api, status, error);
    return 0;
}

static int request_once(const Api *api, const Request *request, json_object **ret, Error *error) {
    Transfer transfer = {
        .curl = api->curl, .request = request, .cancelled = api->cancelled, .error = error};

    int r = perform(api, &transfer, error);
    if (r >= 0)
        r = parse_response(api, &transfer, ret, error);
    buffer_done(&transfer.response);
    return r;
}

int produce_from_file(char *data, size_t size, void *userdata, Error *error) {
    int r = checked(read(*(int *)userdata, data, size));

    return r < 0 ? ERROR_ERRNO(error, r, "cannot read what is being uploaded") : r;
}

int api_request(Api *api, const Request *request, json_object **ret, Error *error) {
    if (!api->curl)
        api->curl = must(curl_easy_init());

    int r = request_once(api, request, ret, error);
    if (r >= 0 || !api->renewable || request->produce || !error_is(error, ERR_UNAUTHENTICATED))
        return r;

    char *key = NULL;
    r = installation_key(&api->installation, true, &key, error);
    if (r < 0)
        return r;
    free(api->key);
    api->key = key;
    return request_once(api, request, ret, error);
}

int api_list(Api *api, const char *path, const char *member, json_object *items, Error *error) {
    AUTO_JSON json_object *page = NULL;

    do {
        AUTO_FREE char *next = must(strdup(path));
        query_add(&next, "cursor", page ? json_string(page, "next_cursor") : NULL);
        json_object_put(TAKE(page));
        int r = api_request(api, &(Request){"GET", next}, &page, error);
        if (r < 0)
            return r;
        json_array_extend(items, json_member(page, member));
    } while (*json_string(page, "next_cursor"));
    return 0;
}

int api_connect(Api *api, Error *error) {
    if (!api->curl)
        api->curl = must(curl_easy_init());

    configure(api, &(Transfer){api->curl, &(Request){"GET", ""}});
    /* The handle goes on being used once the transfer above has gone. */
    curl_easy_setopt(api->curl, CURLOPT_NOPROGRESS, 1L);
    curl_easy_setopt(api->curl, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(api->curl, CURLOPT_HTTPPROXYTUNNEL, 1L);
    curl_easy_setopt(api->curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    return error_from_curl(api, curl_easy_perform(api->curl), error);
}

void query_add(char **path, const char *name, const char *value) {
    if (!value)
        return;

    char *escaped_name = must(curl_easy_escape(NULL, name, 0));
    char *escaped_value = must(curl_easy_escape(NULL, value, 0));
    AUTO_FREE char *before = *path;
    *path = text_format("%s%c%s=%s", before, strchr(before, '?') ? '&' : '?', escaped_name,
                        escaped_value);
    curl_free(escaped_name);
    curl_free(escaped_value);
}

int sandbox_path(const char *id, const char *suffix, char **ret, Error *error) {
    if (!id_is_valid(id))
        return ERROR_SET(
            error, ERR_NOT_FOUND,
            "there is no sandbox \"%.64s\": that is not an id; `bulkhead ls` lists them", id);
    *ret = text_format("/sandboxes/%s%s", id, suffix);
    return 0;
}
