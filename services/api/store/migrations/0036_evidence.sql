-- Facts about sandboxes, on their way into the audit chain of the host `node`. Each is committed
-- together with the change that it describes, and is deleted once credd has it.
CREATE TABLE facts (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- It goes into the record, where the number would tell how much others have done.
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    node text NOT NULL DEFAULT this_node(),
    happened_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    project_id bigint NOT NULL,
    sandbox text NOT NULL,
    fact text NOT NULL,
    details json NOT NULL
);

-- As the other records have a time.
CREATE FUNCTION time_text(timestamptz) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT to_char($1 AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"')
$$;

-- Whether a snapshot or a fork with that owner is a user's other than the sandbox's. The sandbox's
-- evidence then leaves its id out.
CREATE FUNCTION is_anothers(its_owner text, sandbox text) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT $1 IS NOT NULL AND $1 IS DISTINCT FROM (SELECT owner FROM owners WHERE id = $2)
$$;

-- Every type of event, so a new one needs nothing here.
CREATE FUNCTION note_event() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    hidden boolean := is_anothers((SELECT owner FROM snapshots WHERE id = NEW.snapshot), NEW.sandbox);
BEGIN
    INSERT INTO facts (project_id, sandbox, fact, details)
    SELECT NEW.project_id, NEW.sandbox, 'lifecycle', json_strip_nulls(json_build_object(
        'type', NEW.type, 'snapshot', CASE WHEN NOT hidden THEN NEW.snapshot END,
        'reason', NEW.reason))
    WHERE NOT EXISTS (SELECT FROM sandboxes WHERE id = NEW.sandbox AND helper);
    RETURN NULL;
END $$;
CREATE TRIGGER note AFTER INSERT ON events
    FOR EACH ROW WHEN (NEW.sandbox IS NOT NULL) EXECUTE FUNCTION note_event();

-- At its last event, a helper's row has gone. Triggers fire in the order of their names, so this
-- one follows `note`.
CREATE FUNCTION drop_facts() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM facts WHERE sandbox = OLD.id;
    RETURN NULL;
END $$;
CREATE TRIGGER unnote AFTER DELETE ON sandboxes
    FOR EACH ROW WHEN (OLD.helper) EXECUTE FUNCTION drop_facts();

-- The version of the template that a snapshot, or a sandbox made from one, goes back to. Unlike
-- template_id, it does not keep that version from being deleted.
ALTER TABLE sandboxes ADD origin_version text;
ALTER TABLE snapshots ADD origin_version text;

CREATE FUNCTION inherit_version() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_TABLE_NAME = 'snapshots' THEN
        NEW.origin_version := (SELECT coalesce(origin_version, template_id)
                               FROM sandboxes WHERE id = NEW.sandbox_id);
    ELSE
        NEW.origin_version := (SELECT origin_version FROM snapshots WHERE id = NEW.snapshot_id);
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER inherit_version BEFORE INSERT ON sandboxes
    FOR EACH ROW WHEN (NEW.snapshot_id IS NOT NULL) EXECUTE FUNCTION inherit_version();
CREATE TRIGGER inherit_version BEFORE INSERT ON snapshots
    FOR EACH ROW EXECUTE FUNCTION inherit_version();

-- The digest of the image of `base`, or the key of a built template's last layer.
CREATE FUNCTION digest_of_template(text) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT coalesce(nullif(t.digest, ''), d.name)
    FROM templates t LEFT JOIN disks d ON d.id = t.disk_id WHERE t.id = $1
$$;

-- A copy outlives its template, so snapshots and forks inherit the digest. A rollback to another
-- template's snapshot takes that one's.
ALTER TABLE sandboxes ADD template_digest text;
ALTER TABLE snapshots ADD template_digest text;

CREATE FUNCTION digest_of_origin(s sandboxes) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT coalesce(s.template_digest, digest_of_template(coalesce(s.origin_version, s.template_id)))
$$;

CREATE FUNCTION inherit_digest() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_TABLE_NAME = 'snapshots' THEN
        NEW.template_digest := (SELECT digest_of_origin(s) FROM sandboxes s
                                WHERE id = NEW.sandbox_id);
    ELSIF TG_OP = 'UPDATE' THEN
        NEW.template_digest := (SELECT template_digest FROM snapshots WHERE id = NEW.snapshot_id);
    ELSE
        NEW.template_digest := coalesce(
            digest_of_template(NEW.template_id),
            (SELECT template_digest FROM snapshots WHERE id = NEW.snapshot_id),
            (SELECT template_digest FROM sandboxes WHERE id = NEW.forked_from));
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER inherit BEFORE INSERT ON sandboxes FOR EACH ROW EXECUTE FUNCTION inherit_digest();
CREATE TRIGGER inherit BEFORE INSERT ON snapshots FOR EACH ROW EXECUTE FUNCTION inherit_digest();
CREATE TRIGGER inherit_again BEFORE UPDATE ON sandboxes FOR EACH ROW
    WHEN (NEW.origin_version IS DISTINCT FROM OLD.origin_version) EXECUTE FUNCTION inherit_digest();

-- The report's counts are left out, since they would tell how many other sandboxes there are.
CREATE FUNCTION describe_check(host text) RETURNS json LANGUAGE sql STABLE AS $$
    SELECT json_build_object('checked_at', time_text(checked_at),
                             'drift', (report ->> 'drifting')::bigint > 0,
                             'audit_intact', report -> 'audit_intact')
    FROM host_checks WHERE node = host
$$;

CREATE FUNCTION describe_sandbox(s sandboxes) RETURNS json LANGUAGE sql STABLE AS $$
    SELECT json_strip_nulls(json_build_object(
        'name', s.name, 'owner', s.owner, 'created_at', time_text(s.created_at),
        'template', s.template,
        'template_version', nullif(coalesce(s.origin_version, s.template_id), 'unknown'),
        'template_digest', digest_of_origin(s),
        'cpus', s.cpus, 'memory_mib', s.memory_mib, 'disk_mib', s.disk_mib,
        'forked_from', s.forked_from, 'egress', s.egress, 'last_check', describe_check(s.node)))
$$;

-- A member of a pool gets its project by an update.
CREATE FUNCTION note_description() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF (NEW.project_id, NEW.owner, NEW.egress::text, NEW.cpus, NEW.memory_mib, NEW.disk_mib,
        NEW.template, coalesce(NEW.origin_version, NEW.template_id)) IS DISTINCT FROM
       (OLD.project_id, OLD.owner, OLD.egress::text, OLD.cpus, OLD.memory_mib, OLD.disk_mib,
        OLD.template, coalesce(OLD.origin_version, OLD.template_id)) THEN
        INSERT INTO facts (project_id, sandbox, fact, details)
        VALUES (NEW.project_id, NEW.id, 'sandbox', describe_sandbox(NEW));
    END IF;
    IF TG_OP = 'INSERT' AND NEW.forked_from IS NOT NULL THEN
        INSERT INTO facts (project_id, sandbox, fact, details)
        VALUES (NEW.project_id, NEW.forked_from, 'fork',
                CASE WHEN is_anothers(NEW.owner, NEW.forked_from) THEN '{}'::json
                     ELSE json_build_object('fork', NEW.id) END);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER describe AFTER INSERT OR UPDATE ON sandboxes FOR EACH ROW
    WHEN (NEW.project_id IS NOT NULL AND NEW.helper IS NULL) EXECUTE FUNCTION note_description();

CREATE FUNCTION note_check() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO facts (project_id, sandbox, fact, details)
    SELECT project_id, id, 'check', describe_check(NEW.node) FROM sandboxes
    WHERE node = NEW.node AND project_id IS NOT NULL AND helper IS NULL
    AND state IN ('creating', 'running', 'paused', 'rebooting');
    RETURN NULL;
END $$;
CREATE TRIGGER note AFTER INSERT OR UPDATE ON host_checks
    FOR EACH ROW EXECUTE FUNCTION note_check();

INSERT INTO facts (node, project_id, sandbox, fact, details)
SELECT node, project_id, id, 'sandbox', describe_sandbox(s) FROM sandboxes s
WHERE project_id IS NOT NULL AND helper IS NULL;
