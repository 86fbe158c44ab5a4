/* Lets the hosts of a cluster resume their TLS sessions. */
#include "services/api/front/tickets.h"

#include "services/common/egress/host.h"
#include "services/common/task.h"

/* A host has to show its certificate again after this. */
#define KEY_LIFETIME (60 * SEC)
#define TICKETS_MAX 256

typedef struct Ticket {
    char host[HOST_SIZE];
    gnutls_datum_t data;
} Ticket;

static Ticket tickets[TICKETS_MAX];

int tickets_offer(gnutls_session_t session) {
    static gnutls_datum_t key;
    static uint64_t made_at;

    if (!key.data || loop_now() >= made_at + KEY_LIFETIME) {
        free(key.data);
        key = (gnutls_datum_t){0};
        made_at = loop_now();
        if (gnutls_session_ticket_key_generate(&key) < 0)
            return -EIO;
    }
    return gnutls_session_ticket_enable_server(session, &key) < 0 ? -EIO : 0;
}

/* The host's own, or else an empty one, or else the last. */
static Ticket *find(const char *host) {
    Ticket *ticket = tickets;

    while (ticket < tickets + TICKETS_MAX - 1 && *ticket->host && !streq(ticket->host, host))
        ticket++;
    return ticket;
}

void ticket_present(gnutls_session_t session, const char *host) {
    const Ticket *ticket = find(host);

    if (streq(ticket->host, host))
        gnutls_session_set_data(session, ticket->data.data, ticket->data.size);
}

void ticket_keep(gnutls_session_t session, const char *host) {
    Ticket *ticket = find(host);
    gnutls_datum_t data = {0};

    if (gnutls_session_is_resumed(session) ||
        !(gnutls_session_get_flags(session) & GNUTLS_SFLAGS_SESSION_TICKET) ||
        gnutls_session_get_data2(session, &data) < 0)
        return;
    free(ticket->data.data);
    TEXT_COPY(ticket->host, host);
    ticket->data = data;
}
