-- {"tripwires", "budget_bytes", "decoys"}, for all of its sandboxes.
ALTER TABLE projects ADD tripwires jsonb;

ALTER TABLE sandboxes
    -- gatewayd has been told of tripwires, so it may know of a trip that this row lacks.
    ADD watched boolean,
    -- [{"name", "decoy"}]: those that it has been given, and may still have once they are detached.
    ADD decoys jsonb,
    -- Towards its budget, as of gatewayd's last report.
    ADD sent_bytes bigint,
    -- The id of its last trip, and until it is released that trip's reason.
    ADD trip text,
    ADD tripped text;

CREATE FUNCTION note_trip() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM add_event(NEW.project_id, 'sandbox.tripped', NEW.id, NULL, NEW.tripped);
    RETURN NULL;
END $$;
CREATE TRIGGER note_trip AFTER UPDATE ON sandboxes
    FOR EACH ROW WHEN (NEW.trip IS DISTINCT FROM OLD.trip) EXECUTE FUNCTION note_trip();
