-- What a project adds to the policy of each of its sandboxes. A decoy's value is left out.
CREATE FUNCTION describe_project(p projects) RETURNS json LANGUAGE sql STABLE AS $$
    SELECT json_strip_nulls(json_build_object(
        'ceiling', p.ceiling, 'tripwires', p.tripwires -> 'tripwires',
        'budget_bytes', p.tripwires -> 'budget_bytes',
        'decoys', (SELECT json_agg(d -> 'name') FROM jsonb_array_elements(p.tripwires -> 'decoys') d)))
$$;

-- A member of a pool gets its project by an update.
CREATE FUNCTION note_project_of_sandbox() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO facts (project_id, sandbox, fact, details)
    SELECT id, NEW.id, 'project', describe_project(p) FROM projects p
    WHERE id = NEW.project_id AND coalesce(ceiling, tripwires) IS NOT NULL;
    RETURN NULL;
END $$;
CREATE TRIGGER describe_project_of_new AFTER INSERT ON sandboxes FOR EACH ROW
    WHEN (NEW.project_id IS NOT NULL AND NEW.helper IS NULL)
    EXECUTE FUNCTION note_project_of_sandbox();
CREATE TRIGGER describe_project AFTER UPDATE ON sandboxes FOR EACH ROW
    WHEN (NEW.project_id IS DISTINCT FROM OLD.project_id AND NEW.helper IS NULL)
    EXECUTE FUNCTION note_project_of_sandbox();

CREATE FUNCTION note_project() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO facts (project_id, sandbox, fact, details)
    SELECT project_id, id, 'project', describe_project(NEW) FROM sandboxes
    WHERE project_id = NEW.id AND helper IS NULL;
    RETURN NULL;
END $$;
CREATE TRIGGER describe AFTER UPDATE ON projects FOR EACH ROW
    WHEN ((NEW.ceiling, NEW.tripwires) IS DISTINCT FROM (OLD.ceiling, OLD.tripwires))
    EXECUTE FUNCTION note_project();

INSERT INTO facts (node, project_id, sandbox, fact, details)
SELECT s.node, p.id, s.id, 'project', describe_project(p)
FROM sandboxes s JOIN projects p ON p.id = s.project_id
WHERE s.helper IS NULL AND coalesce(p.ceiling, p.tripwires) IS NOT NULL;
