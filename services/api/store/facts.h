/* The table `facts`, which triggers and db_egress_records_add() fill. */
#pragma once

#include "services/api/store/row.h"

// clang-format off
#define FACT_ROW(X) \
    X(INTEGER, number) X(TEXT, id) X(TEXT, happened_at) X(INTEGER, project_id) X(TEXT, sandbox) \
    X(TEXT, fact) X(JSON, details)
ROW_TYPE(FactRow, FACT_ROW);
// clang-format on

/* Yields the oldest of this host's, and of those that a lost host has left. */
DB_ROWS(db_facts_waiting, (int64_t limit), FactRows,
        "SELECT * FROM facts WHERE node = this_node() "
        "OR node NOT IN (SELECT name FROM nodes WHERE NOT lost) ORDER BY number LIMIT $1",
        NUMBER(limit));

DB_INTEGER(db_facts_last_number, (), "SELECT max(number) AS number FROM facts");

DB_RUN(db_facts_delete, (json_object * numbers),
       "DELETE FROM facts WHERE number = ANY (ARRAY(SELECT json_array_elements_text($1)::bigint))",
       json_text(numbers));
