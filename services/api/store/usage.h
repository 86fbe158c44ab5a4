/* The table `usage_samples`. */
#pragma once

#include "services/api/store/row.h"

/* The numbers of a stored sample. */
typedef enum SampleField {
    SAMPLE_TIME,           /* in seconds since 1970 */
    SAMPLE_CPU_HUNDREDTHS, /* of a per cent of all its CPUs */
    SAMPLE_MEMORY_USED,
    SAMPLE_MEMORY_CACHE,
    SAMPLE_MEMORY_TOTAL,
    SAMPLE_DISK_USED,
    SAMPLE_DISK_TOTAL,
    SAMPLE_FIELDS,
} SampleField;

/* Each group of samples as E2B's SandboxMetric, given the time that stands for it. */
#define AS_METRIC(time)                                                                            \
    "to_timestamp(" time ") AS timestamp, " time " AS \"timestampUnix\", "                         \
    "max(cpus) AS \"cpuCount\", max((s ->> 1)::integer) AS \"cpuUsedPct\", "                       \
    "max((s ->> 2)::bigint) AS \"memUsed\", max((s ->> 3)::bigint) AS \"memCache\", "              \
    "max((s ->> 4)::bigint) AS \"memTotal\", max((s ->> 5)::bigint) AS \"diskUsed\", "             \
    "max((s ->> 6)::bigint) AS \"diskTotal\" "

/* Keeps one sample for each span of so many seconds, and only for those after the last that has
 * one. So a guest cannot store more than its time allows. */
DB_RUN(
    db_usage_add, (const char *sandbox, json_object *samples, int64_t seconds),
    "INSERT INTO usage_samples SELECT id, project_id, cpus, max(time), json_agg(s ORDER BY time) "
    "FROM (SELECT DISTINCT ON (time / $3::bigint) id, project_id, cpus, time, s "
    "      FROM sandboxes, json_array_elements($2) s, "
    "          LATERAL (SELECT (s ->> 0)::bigint AS time) each "
    "      WHERE id = $1 AND time >= floor(extract(epoch FROM created_at)) AND time / $3::bigint > "
    "          (SELECT coalesce(max(last), 0) / $3::bigint FROM usage_samples WHERE sandbox = $1)"
    ") fresh GROUP BY id, project_id, cpus ON CONFLICT DO NOTHING",
    sandbox, json_text(samples), NUMBER(seconds));

/* Yields the "first" and the "last" time of its samples, if it has any. */
DB_OBJECT(
    db_usage_range, (int64_t project_id, const char *sandbox),
    "SELECT (SELECT (samples -> 0 ->> 0)::bigint FROM usage_samples "
    "        WHERE sandbox = $2 AND project_id = $1 ORDER BY last LIMIT 1) AS first, "
    "    (SELECT max(last) FROM usage_samples WHERE sandbox = $2 AND project_id = $1) AS last",
    NUMBER(project_id), sandbox);

/* Yields the highest values in each step. Here and below, "cpuUsedPct" is in hundredths. */
DB_LIST(db_usage_list,
        (int64_t project_id, const char *sandbox, int64_t start, int64_t end, int64_t step),
        "SELECT " AS_METRIC(
            "slot") "FROM usage_samples, json_array_elements(samples) s, "
                    "    LATERAL (SELECT (s ->> 0)::bigint / $5::bigint * $5::bigint AS slot) each "
                    "WHERE sandbox = $2 AND project_id = $1 AND last >= $3::bigint "
                    "AND (s ->> 0)::bigint BETWEEN $3::bigint AND $4::bigint GROUP BY slot ORDER "
                    "BY slot",
        NUMBER(project_id), sandbox, NUMBER(start), NUMBER(end), NUMBER(step));

/* Yields the newest sample of each of those that has one, with its "sandbox". */
DB_LIST(db_usage_latest, (int64_t project_id, json_object *sandboxes),
        "SELECT sandbox, " AS_METRIC(
            "last") "FROM json_array_elements_text($2) id, LATERAL ("
                    "    SELECT sandbox, cpus, last, samples -> -1 AS s FROM usage_samples "
                    "    WHERE sandbox = id AND project_id = $1 ORDER BY last DESC LIMIT 1) newest "
                    "GROUP BY sandbox, last",
        NUMBER(project_id), json_text(sandboxes));

DB_RUN(
    db_usage_prune, (),
    "DELETE FROM usage_samples WHERE last < extract(epoch FROM now() - interval '7 days')::bigint");
