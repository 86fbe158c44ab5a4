-- The marks of what has, or may have, marked data in it: [{"profile", "by", "at", "rules"}]. The
-- rules are the profile's at that time. A disk is a volume, or a layer of a template.
ALTER TABLE sandboxes ADD narrowed jsonb;
ALTER TABLE snapshots ADD narrowed jsonb;
ALTER TABLE disks ADD narrowed jsonb;

-- Those of both, each once. If that is more than eight, the eighth allows nothing.
CREATE FUNCTION join_marks(jsonb, jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE AS $$
    WITH firsts AS (
        SELECT DISTINCT ON (mark -> 'profile', mark -> 'rules') mark, n
        FROM jsonb_array_elements(coalesce($1, '[]') || coalesce($2, '[]')) WITH ORDINALITY t (mark, n)
        ORDER BY mark -> 'profile', mark -> 'rules', n),
    ranked AS (SELECT mark, row_number() OVER (ORDER BY n) AS place, count(*) OVER () AS total
               FROM firsts)
    SELECT jsonb_agg(CASE WHEN place = 8 AND total > 8 THEN mark || '{"rules": {}}' ELSE mark END
                     ORDER BY place)
    FROM ranked WHERE place <= 8
$$;

-- Whatever a sandbox starts from, goes back to or mounts marks it, in the same statement. A fork
-- has its parent's marks, which an admin may have lifted since the parent was suspended.
CREATE FUNCTION inherit_marks() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    more jsonb;
BEGIN
    FOR more IN
        SELECT NEW.narrowed WHERE NEW.narrowed IS NOT NULL
        UNION ALL SELECT narrowed FROM snapshots WHERE id = NEW.snapshot_id AND narrowed IS NOT NULL
            AND id IS DISTINCT FROM OLD.snapshot_id AND (TG_OP = 'UPDATE' OR NEW.forked_from IS NULL)
        UNION ALL SELECT narrowed FROM disks WHERE TG_OP = 'INSERT' AND narrowed IS NOT NULL
            AND id = ANY (ARRAY(SELECT disk_id FROM templates WHERE id = NEW.template_id
                                UNION ALL SELECT json_array_elements(NEW.mounts) ->> 'id'))
    LOOP
        NEW.narrowed := join_marks(NEW.narrowed, more);
    END LOOP;
    RETURN NEW;
END $$;
CREATE TRIGGER mark_new BEFORE INSERT ON sandboxes FOR EACH ROW EXECUTE FUNCTION inherit_marks();
CREATE TRIGGER mark BEFORE UPDATE ON sandboxes FOR EACH ROW
    WHEN (NEW.snapshot_id IS DISTINCT FROM OLD.snapshot_id OR NEW.narrowed IS DISTINCT FROM OLD.narrowed)
    EXECUTE FUNCTION inherit_marks();

-- And it marks the volumes that it writes. A member of a pool gets its project by an update.
CREATE FUNCTION pass_marks_on() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE disks SET narrowed = join_marks(narrowed, NEW.narrowed)
    WHERE kind = 'volume' AND id IN (SELECT m ->> 'id' FROM json_array_elements(NEW.mounts) m
                                     WHERE (m ->> 'read_only')::boolean IS NOT TRUE);
    IF NEW.project_id IS NOT NULL THEN
        PERFORM add_event(
            NEW.project_id,
            CASE WHEN NEW.narrowed IS NULL THEN 'sandbox.widened' ELSE 'sandbox.narrowed' END,
            NEW.id, NULL, (SELECT string_agg(format('to %s by %s', m ->> 'profile', m ->> 'by'), '; ')
                           FROM jsonb_array_elements(NEW.narrowed) m));
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER pass_on_new AFTER INSERT ON sandboxes FOR EACH ROW
    WHEN (NEW.narrowed IS NOT NULL) EXECUTE FUNCTION pass_marks_on();
CREATE TRIGGER pass_on AFTER UPDATE ON sandboxes FOR EACH ROW
    WHEN (NEW.narrowed IS DISTINCT FROM OLD.narrowed
          OR NEW.narrowed IS NOT NULL AND OLD.project_id IS NULL AND NEW.project_id IS NOT NULL)
    EXECUTE FUNCTION pass_marks_on();
