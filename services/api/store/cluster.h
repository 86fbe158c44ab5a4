/* The tables `nodes`, `installation`, `vault`, `hold_requests` and `minting_turns`. */
#pragma once

#include "services/api/store/row.h"

// clang-format off
/* A host is `present` if it has just been heard from. */
#define NODE_ROW(X) \
    X(TEXT, name) X(TEXT, address) X(INTEGER, generation) X(FLAG, lost) X(FLAG, draining) \
    X(FLAG, overdue) X(FLAG, present) X(JSON, report) X(TEXT, seen_at)
ROW_TYPE(NodeRow, NODE_ROW);
#define INSTALLATION_ROW(X) X(TEXT, id) X(TEXT, cluster_box) X(TEXT, base)
ROW_TYPE(InstallationRow, INSTALLATION_ROW);
// clang-format on

DB_ROWS(db_nodes_take_over, (), NodeRows,
        "SELECT name, take_over(name) FROM nodes n WHERE name <> this_node() AND is_overdue(n) "
        "AND (NOT lost OR EXISTS (SELECT FROM sandboxes WHERE node = name))");

DB_RUN(db_node_set_base_digest, (const char *digest),
       "UPDATE nodes SET base_digest = $1 WHERE name = this_node()", digest);

/* Yields all the hosts. It has a connection of its own, and so takes one caller at a time. */
int db_lease_renew(const char *identity, int64_t lease_ms, json_object *report, uint64_t patience,
                   NodeRows *ret, Error *error);

/* Yields the cluster's box, which is this one unless another host was first. */
DB_TEXT(db_cluster_found, (const char *box), "SELECT found_cluster($1) AS cluster_box", box);

DB_ROW(db_installation_get, (), InstallationRow,
       "SELECT id, cluster_box, newest_base() AS base FROM installation");

/* Yields the name of a host that stands in the way, or NULL. */
DB_TEXT(db_node_enrol, (const char *identity, const char *address, int64_t lease_ms),
        "SELECT enrol($1, $2, $3::bigint * interval '1 ms') AS obstacle", identity, address,
        NUMBER(lease_ms));

DB_RUN(db_nodes_forget_lost, (),
       "WITH gone AS (SELECT name FROM nodes WHERE lost AND seen_at < now() - interval '1 day'), "
       "a AS (DELETE FROM bases b WHERE node IN (TABLE gone) "
       "      AND NOT EXISTS (SELECT FROM sandboxes WHERE base_id = b.id)), "
       "b AS (DELETE FROM garbage WHERE node IN (TABLE gone)), "
       "c AS (DELETE FROM vault WHERE passing AND changed_at < now() - interval '30 days') "
       "DELETE FROM nodes WHERE lost AND seen_at < now() - interval '7 days' "
       "AND NOT EXISTS (SELECT FROM sandboxes WHERE name IN (node, home)) "
       "AND NOT EXISTS (SELECT FROM disks WHERE kind = 'volume' AND node = nodes.name)");

DB_RUN(db_host_check_store, (json_object * report),
       "INSERT INTO host_checks VALUES (this_node(), now(), $1) "
       "ON CONFLICT (node) DO UPDATE SET checked_at = now(), report = $1",
       json_text(report));

DB_OBJECT(db_host_check_get, (const char *node),
          "SELECT checked_at, report FROM host_checks WHERE node = $1", node);

DB_FLAG(db_node_set_draining, (const char *name, bool draining),
        "UPDATE nodes SET draining = $2 WHERE name = $1 RETURNING name", name, BOOLEAN(draining));

/* Yields changes as credd takes them, each with its "serial". */
DB_LIST(db_vault_page, (int64_t after),
        "SELECT name, stamp, box, serial FROM (SELECT *, sum(length(box) + length(name) + 100) "
        "    OVER (ORDER BY serial ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS before "
        "    FROM vault WHERE serial > $1 ORDER BY serial LIMIT 100) first "
        "WHERE coalesce(before, 0) < 16384 ORDER BY serial",
        NUMBER(after));

DB_RUN(db_vault_put, (json_object * changes), "SELECT vault_put($1)", json_text(changes));

DB_INTEGER(db_hold_requests_last, (), "SELECT max(number) AS number FROM hold_requests");

DB_RUN(db_hold_requests_delete, (int64_t last), "DELETE FROM hold_requests WHERE number <= $1",
       NUMBER(last));

/* It outlasts all that credd waits for in a mint. A host may take its own again: after a restart,
 * or to store a refresh token that it could not. */
DB_FLAG(db_minting_turn_take, (const char *name),
        "WITH pruned AS (DELETE FROM minting_turns WHERE expires_at < now() AND name <> $1) "
        "INSERT INTO minting_turns AS t VALUES ($1, this_node(), now() + interval '3 minutes') "
        "ON CONFLICT (name) DO UPDATE SET node = excluded.node, expires_at = excluded.expires_at "
        "WHERE t.node = excluded.node OR t.expires_at < now() RETURNING name",
        name);

DB_RUN(db_minting_turn_end, (const char *name),
       "DELETE FROM minting_turns WHERE name = $1 AND node = this_node()", name);

/* The table `peer_orders` */

DB_INTEGER(db_peer_order_insert, (const char *node, const char *method, const char *params),
           "WITH pruned AS (DELETE FROM peer_orders WHERE expires_at < now()) "
           "INSERT INTO peer_orders (node, method, params) VALUES ($1, $2, $3) RETURNING id",
           node, method, params);

DB_RUN(db_peer_order_delete, (int64_t id), "DELETE FROM peer_orders WHERE id = $1", NUMBER(id));

DB_FLAG(db_peer_order_take, (const char *node, const char *method, const char *params),
        "DELETE FROM peer_orders WHERE id = (SELECT id FROM peer_orders WHERE node = $1 AND "
        "method = $2 AND params = $3::jsonb AND expires_at > now() LIMIT 1 FOR UPDATE SKIP LOCKED) "
        "RETURNING id",
        node, method, params);
