/* Gets temporary credentials from AWS's Security Token Service, or from one with its API. */
#include "services/credd/worker/errands/sts.h"

#include "services/common/daemon.h"
#include "services/common/s3_client.h"
#include "services/credd/worker/aws.h"
#include "services/credd/worker/errands/errand.h"

const char *sts_known_code(const char *text) {
    static const char *const codes[] = {
        "SignatureDoesNotMatch, so the secret key is wrong",
        "InvalidClientTokenId, so the access key's id is wrong",
        "InvalidAccessKeyId, so the access key's id is wrong",
        "UnrecognizedClientException, so the access key's id is wrong",
        "InvalidSignatureException, so the secret key is wrong",
        "InvalidIdentityToken, so it does not trust the token's issuer or audience",
        "IDPCommunicationError, so it cannot fetch the issuer's keys",
        "ExpiredToken, so the token has expired",
        "RegionDisabled, so the service is not active in that region",
        "AccessDenied, so the credential is valid but may not do that",
    };

    for (size_t i = 0; i < COUNT(codes); i++)
        if (memmem(text, strlen(text), codes[i], strcspn(codes[i], ",")))
            return codes[i];
    return NULL;
}

/* The start of an element's text, as far as it has letters, digits and base64's and a time's
 * signs. So it needs no unescaping. It is allocated. */
static char *element(Buffer *xml, const char *name) {
    AUTO_FREE char *tag = text_format("<%s>", name);
    const char *text = strstr(buffer_text(xml), tag);

    text = text ? text + strlen(tag) : "";
    text += strspn(text, " \t\r\n");
    return must(strndup(text, strspn(text, TAG_LETTERS "+/=:")));
}

static int assume(Errand *errand, const char *fields, Buffer *form, Error *error) {
    int status = errand_ask(
        errand,
        &(ErrandRequest){"POST", errand_target(errand), fields, FORM_TYPE, buffer_text(form)},
        error);

    if (status != 200)
        return status < 0
                   ? status
                   : errand_refused(status, sts_known_code(buffer_text(&errand->body)), error);

    AUTO_FREE char *id = element(&errand->body, "AccessKeyId");
    AUTO_FREE char *secret = element(&errand->body, "SecretAccessKey");
    AUTO_FREE char *session = element(&errand->body, "SessionToken");
    AUTO_FREE char *end = element(&errand->body, "Expiration");
    AUTO_FREE char *token = text_format("%s %s %s", id, secret, session);
    return errand_yield_until(errand, token, end, error);
}

static void begin_form(const Errand *errand, const char *action, const char *role, Buffer *form) {
    form_add(form, "Action", action);
    form_add(form, "Version", "2011-06-15");
    form_add(form, "RoleArn", role);
    form_add(form, "RoleSessionName", json_string(errand->params, "session"));
}

static int assume_by_identity(Errand *errand, const char *role, Error *error) {
    AUTO_BUFFER Buffer form = {0};

    begin_form(errand, "AssumeRoleWithWebIdentity", role, &form);
    form_add(&form, "WebIdentityToken", errand->value);
    return assume(errand, "", &form, error);
}

int sts_assume_role(Errand *errand, Error *error) {
    const char *key_id = json_string(errand->options, "access_key_id");
    const char *role = json_string(errand->options, "role_arn");
    AUTO_FREE char *scope = aws_scope_of_host(errand->url.endpoint.host, "sts");
    CLEANUP(signer_done) Signer signer = {0};
    AUTO_BUFFER Fields fields = {0};
    AUTO_BUFFER Buffer lines = {0};
    AUTO_BUFFER Buffer form = {0};
    char now[SIGV4_TIME_SIZE];

    if (!*key_id)
        return assume_by_identity(errand, role, error);
    begin_form(errand, "AssumeRole", role, &form);
    form_add(&form, "ExternalId", json_string(errand->options, "external_id"));
    fields_add(&fields, "Authorization", scope);
    if (aws_sign(&(AwsRequest){"POST", errand->url.endpoint.authority, errand_target(errand),
                               &fields, &form, sigv4_now(now)},
                 key_id, errand->value, &signer, error) < 0)
        return -EINVAL;
    FIELDS_EACH (field, &fields)
        buffer_printf(&lines, "%s: %s\r\n", field.name, field.value);
    return assume(errand, buffer_text(&lines), &form, error);
}

int sts_assume_own_role(Errand *errand, int server, Error *error) {
    S3Url url;

    if (sts_url_parse(this_daemon.settings.s3_sts_url, &url, error) < 0 ||
        s3_client_open(&errand->socket, server, &url, error) < 0)
        return -EIO;
    errand->url.endpoint = url.endpoint;
    TEXT_COPY(errand->url.target, url.path);
    return assume_by_identity(errand, this_daemon.settings.s3_role, error);
}
