ALTER TABLE projects
    -- A policy without profiles, which none of its sandboxes can exceed.
    ADD ceiling jsonb,
    ADD owners_approve boolean NOT NULL DEFAULT true;

CREATE TABLE approvals (
    id text PRIMARY KEY,
    project_id bigint NOT NULL REFERENCES projects,
    sandbox text NOT NULL REFERENCES sandboxes ON DELETE CASCADE,
    rule text NOT NULL,
    -- Both are '' unless a secret's binding has asked. The second is a login's command or database.
    secret text NOT NULL,
    command text NOT NULL,
    state text NOT NULL DEFAULT 'pending' CHECK (state IN ('pending', 'granted', 'used', 'denied')),
    once boolean NOT NULL DEFAULT false,
    -- How many requests it stands for.
    count bigint NOT NULL DEFAULT 1,
    created_at timestamptz NOT NULL DEFAULT now(),
    decided_at timestamptz,
    decided_by text,
    -- From then on it counts for nothing. Null is the end of the sandbox.
    expires_at timestamptz
);
CREATE INDEX ON approvals (sandbox);
CREATE INDEX ON approvals (project_id, created_at, id);
CREATE VIEW live_approvals AS SELECT * FROM approvals WHERE coalesce(expires_at > now(), true);

CREATE FUNCTION note_approval() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.state IS DISTINCT FROM OLD.state AND NEW.state <> 'used' THEN
        PERFORM add_event(NEW.project_id,
                          'approval.' || replace(NEW.state, 'pending', 'requested'),
                          NEW.sandbox, NULL, NEW.id || ': ' || NEW.rule);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER note AFTER INSERT OR UPDATE ON approvals
    FOR EACH ROW EXECUTE FUNCTION note_approval();

-- Yields the approval that answers a request or is to, or none if the sandbox has too many pending.
-- One for a single use is spent by this. It stays for a minute, so that its connection can be made.
CREATE FUNCTION ask_approval(wanted approvals, again boolean, most integer)
RETURNS SETOF approvals LANGUAGE plpgsql AS $$
DECLARE
    known approvals;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('bulkhead approvals'), hashtext(wanted.sandbox));
    SELECT * INTO known FROM approvals
    WHERE (sandbox, rule, secret, command)
            = (wanted.sandbox, wanted.rule, wanted.secret, wanted.command)
        AND state <> 'used' AND coalesce(expires_at > now(), true)
    ORDER BY state <> 'granted', state <> 'denied' LIMIT 1 FOR UPDATE;
    IF known.state = 'granted' AND known.once THEN
        UPDATE approvals SET state = 'used', expires_at = now() + interval '1 minute'
        WHERE id = known.id;
    ELSIF known.state = 'pending' AND NOT again THEN
        UPDATE approvals SET count = count + 1, expires_at = now() + interval '1 day'
        WHERE id = known.id;
    ELSIF known.id IS NULL THEN
        INSERT INTO approvals (id, project_id, sandbox, rule, secret, command, expires_at)
        SELECT wanted.id, wanted.project_id, wanted.sandbox, wanted.rule, wanted.secret,
            wanted.command, now() + interval '1 day'
        WHERE (SELECT count(*) FROM live_approvals
               WHERE sandbox = wanted.sandbox AND state = 'pending') < most
        RETURNING * INTO known;
    END IF;
    IF known.id IS NOT NULL THEN
        RETURN NEXT known;
    END IF;
END $$;
