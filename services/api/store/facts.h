/* The table `facts`, which triggers and db_egress_records_add() fill. */
#pragma once

#include "services/api/store/row.h"

// clang-format off
#define FACT_ROW(X) \
    X(INTEGER, number) X(TEXT, id) X(TEXT, happened_at) X(INTEGER, project_id) X(TEXT, sandbox) \
    X(TEXT, fact) X(JSON, details)
ROW_TYPE(FactRow, FACT_ROW);
// clang-format on

#define OF_A_LOST_HOST "node <> this_node() AND node NOT IN (SELECT name FROM nodes WHERE NOT lost)"

DB_FLAG(db_facts_abandoned, (), "SELECT EXISTS (SELECT FROM facts WHERE " OF_A_LOST_HOST ")");

/* Makes them this host's. Of hosts that try at once, only one gets each. */
DB_RUN(db_facts_claim, (),
       "UPDATE facts SET node = this_node() WHERE number IN ("
       "    SELECT number FROM facts WHERE " OF_A_LOST_HOST " FOR UPDATE SKIP LOCKED)");

/* Yields the oldest of this host's. */
DB_ROWS(db_facts_waiting, (int64_t limit), FactRows,
        "SELECT * FROM facts WHERE node = this_node() ORDER BY number LIMIT $1", NUMBER(limit));

DB_INTEGER(db_facts_last_number, (), "SELECT max(number) AS number FROM facts");

DB_RUN(db_facts_delete, (json_object * numbers),
       "DELETE FROM facts WHERE number = ANY (ARRAY(SELECT json_array_elements_text($1)::bigint))",
       json_text(numbers));
