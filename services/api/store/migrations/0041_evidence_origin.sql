-- A rollback to another sandbox's snapshot gives the sandbox that snapshot's template.
CREATE FUNCTION digest_of_origin(s sandboxes) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT coalesce(s.template_digest, digest_of_template(coalesce(s.origin_version, s.template_id)))
$$;

CREATE OR REPLACE FUNCTION inherit_digest() RETURNS trigger LANGUAGE plpgsql AS $$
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
CREATE TRIGGER inherit_again BEFORE UPDATE ON sandboxes FOR EACH ROW
    WHEN (NEW.origin_version IS DISTINCT FROM OLD.origin_version) EXECUTE FUNCTION inherit_digest();

CREATE OR REPLACE FUNCTION describe_sandbox(s sandboxes) RETURNS json LANGUAGE sql STABLE AS $$
    SELECT json_strip_nulls(json_build_object(
        'name', s.name, 'owner', s.owner, 'created_at', time_text(s.created_at),
        'template', s.template,
        'template_version', nullif(coalesce(s.origin_version, s.template_id), 'unknown'),
        'template_digest', digest_of_origin(s),
        'cpus', s.cpus, 'memory_mib', s.memory_mib, 'disk_mib', s.disk_mib,
        'forked_from', s.forked_from, 'egress', s.egress, 'last_check', describe_check(s.node)))
$$;

-- After a rollback or a resize. The trigger `describe` has the create, the owner and the policy.
CREATE FUNCTION note_origin() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO facts (project_id, sandbox, fact, details)
    VALUES (NEW.project_id, NEW.id, 'sandbox', describe_sandbox(NEW));
    RETURN NULL;
END $$;
CREATE TRIGGER describe_origin AFTER UPDATE ON sandboxes FOR EACH ROW
    WHEN (NEW.project_id IS NOT NULL AND NEW.helper IS NULL
          AND (NEW.template, coalesce(NEW.origin_version, NEW.template_id),
               NEW.cpus, NEW.memory_mib, NEW.disk_mib) IS DISTINCT FROM
              (OLD.template, coalesce(OLD.origin_version, OLD.template_id),
               OLD.cpus, OLD.memory_mib, OLD.disk_mib))
    EXECUTE FUNCTION note_origin();
