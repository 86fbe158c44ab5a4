/* The egress policy's decision, beside a plain model of docs/egress.md, on random rules about
 * names. The model never sees a rule's text, and the code under test nothing else. */
#include "services/common/buffer.h"
#include "services/common/egress/ruleset.h"
#include "tests/unit/support.h"

#define CASES 20000
#define PICK(array) (array)[draw(COUNT(array))]

static const char *const hosts[] = {"a.test", "b.a.test", "c.b.a.test", "ba.test"};
static const char *const methods[] = {"GET", "HEAD", "POST"};
static const char *const paths[] = {"/", "/a", "/ab", "/a/b", "/b"};
static const uint16_t ports[] = {80, 443, 8443};

typedef struct ModelRule {
    const char *host, *method, *path;
    bool wildcard, prefix;
    Scheme scheme;
    uint16_t port;
} ModelRule;

typedef struct Model {
    ModelRule allow[3], deny[3];
    size_t allowing, denying;
    bool internet, allow_wins;
} Model;

/* Always the same series. */
static size_t draw(size_t bound) {
    static uint64_t state = 1;

    state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (state >> 33) % bound;
}

static ModelRule draw_rule(json_object *texts) {
    static const char *const schemes[] = {"", "http://", "https://", "tcp://"};
    ModelRule rule = {PICK(hosts), .wildcard = draw(3) == 0, .scheme = (Scheme)draw(4)};
    bool is_http = rule.scheme == SCHEME_HTTP || rule.scheme == SCHEME_HTTPS;
    AUTO_BUFFER Buffer text = {0};

    rule.port = rule.scheme == SCHEME_TCP || (is_http && draw(3) == 0) ? PICK(ports) : 0;
    rule.method = is_http && draw(2) ? PICK(methods) : NULL;
    rule.path = is_http && draw(2) ? paths[1 + draw(COUNT(paths) - 1)] : NULL;
    rule.prefix = rule.path && draw(2);
    buffer_printf(&text, "%s%s%s%s%s", rule.method ? rule.method : "", rule.method ? " " : "",
                  schemes[rule.scheme], rule.wildcard ? "*." : "", rule.host);
    if (rule.port)
        buffer_printf(&text, ":%u", rule.port);
    buffer_printf(&text, "%s%s", rule.path ? rule.path : "", rule.prefix ? "*" : "");
    json_object_array_add(texts, json_str(buffer_text(&text)));
    return rule;
}

static json_object *draw_policy(Model *model) {
    json_object *allow = json_array();
    json_object *deny = json_array();

    *model = (Model){.allowing = draw(4),
                     .denying = draw(3),
                     .internet = draw(3) == 0,
                     .allow_wins = draw(3) == 0};
    for (size_t i = 0; i < model->allowing; i++)
        model->allow[i] = draw_rule(allow);
    for (size_t i = 0; i < model->denying; i++)
        model->deny[i] = draw_rule(deny);
    return JSON_PACK({"allow", allow}, {"deny", deny}, {"internet", json_boolean(model->internet)},
                     {"precedence", json_str(model->allow_wins ? "allow" : NULL)});
}

static bool host_matches(const ModelRule *rule, const char *name) {
    if (!rule->wildcard)
        return streq(name, rule->host);
    while ((name = strchr(name, '.')))
        if (streq(++name, rule->host))
            return true;
    return false;
}

static bool path_matches(const ModelRule *rule, const char *path) {
    return !rule->path || streq(path, rule->path) ||
           (rule->prefix && after_prefix(path, rule->path));
}

static uint16_t usual_port(Scheme scheme) {
    return scheme == SCHEME_HTTP ? 80 : 443;
}

static bool allows(const ModelRule *rule, const Attempt *request) {
    Scheme scheme = rule->scheme == SCHEME_ANY ? request->scheme : rule->scheme;

    return host_matches(rule, request->name) &&
           request->port == (rule->port ? rule->port : usual_port(scheme)) &&
           (scheme == SCHEME_TCP || scheme == request->scheme) &&
           (!rule->method || streq(rule->method, request->method)) &&
           path_matches(rule, request->target);
}

/* A bare host is denied on every port, and a port in either scheme. GET stands for HEAD too. */
static bool denies(const ModelRule *rule, const Attempt *request) {
    return host_matches(rule, request->name) &&
           (rule->scheme == SCHEME_ANY ||
            request->port == (rule->port ? rule->port : usual_port(rule->scheme))) &&
           (!rule->method || streq(rule->method, request->method) ||
            (streq(rule->method, "GET") && streq(request->method, "HEAD"))) &&
           path_matches(rule, request->target);
}

static bool model_allows(const Model *model, const Attempt *request) {
    bool allowed = false;
    bool denied = false;

    for (size_t i = 0; i < model->allowing; i++)
        allowed |= allows(&model->allow[i], request);
    for (size_t i = 0; i < model->denying; i++)
        denied |= denies(&model->deny[i], request);
    return denied ? allowed && model->allow_wins : allowed || model->internet;
}

static void each_request_is_decided_as_the_model_has_it(void **unused) {
    size_t allowed = 0;
    Error error;

    for (size_t i = 0; i < CASES; i++) {
        AUTO_REGIME Regime regime = {0};
        Model own;
        Model ceiling = {.internet = true};
        AUTO_JSON json_object *given = JSON_PACK({"policy", draw_policy(&own)});

        if (draw(3) == 0)
            json_object_object_add(given, "ceiling", draw_policy(&ceiling));
        assert_int_equal(regime_parse(given, &regime, &error), 0);
        for (int turn = 0; turn < 8; turn++) {
            const Attempt request = {PICK(hosts),   NULL,
                                     PICK(ports),   draw(2) ? SCHEME_HTTP : SCHEME_HTTPS,
                                     PICK(methods), PICK(paths)};
            bool expected = model_allows(&own, &request) && model_allows(&ceiling, &request);
            Passage connection =
                regime_decide(&regime, &(Attempt){request.name, NULL, request.port}).passage;
            bool decided = regime_decide(&regime, &request).passage != PASSAGE_DENIED;

            /* Nothing that is denied may pass unread, and all that is allowed must get through. */
            if (decided != expected || connection == (expected ? PASSAGE_DENIED : PASSAGE_OPAQUE))
                fail_msg("%s %s://%s:%u%s, which the model %s, is %d on a connection that is %d, "
                         "under %s",
                         request.method, request.scheme == SCHEME_HTTP ? "http" : "https",
                         request.name, request.port, request.target, expected ? "allows" : "denies",
                         decided, connection, json_text(given));
            allowed += expected;
        }
    }
    assert_in_range(allowed, CASES, 7 * CASES);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_request_is_decided_as_the_model_has_it)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
