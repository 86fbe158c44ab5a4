-- A snapshot may hold the decoys that its sandbox was given.
ALTER TABLE snapshots ADD decoys jsonb;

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
