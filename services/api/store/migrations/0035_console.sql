-- A browser's session, which is a child of the key that has opened it. Until its link has been
-- used, sha256 is that of the link's ticket.
ALTER TABLE keys ADD is_session boolean NOT NULL DEFAULT false;
CREATE INDEX ON keys (expires_at) WHERE is_session;

-- What `bulkhead check` last found on each host. A host that is in no cluster has the name ''.
CREATE TABLE host_checks (
    node text PRIMARY KEY,
    checked_at timestamptz NOT NULL,
    report json NOT NULL
);

CREATE INDEX ON sandboxes (forked_from) WHERE forked_from IS NOT NULL;
