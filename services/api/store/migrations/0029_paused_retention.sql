-- When a sandbox that E2B's API has paused is deleted, if it has a retention. Emptying the column
-- starts that time again.
ALTER TABLE sandboxes ADD retained_until timestamptz;

CREATE FUNCTION time_retention() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.retained_until := CASE
        WHEN NEW.state IN ('suspended', 'failed') AND NEW.expires_at IS NULL
        THEN coalesce(NEW.retained_until,
                      now() + (NEW.e2b ->> 'retention')::bigint * interval '1 second')
    END;
    RETURN NEW;
END $$;

CREATE TRIGGER time_retention BEFORE UPDATE ON sandboxes
    FOR EACH ROW WHEN (NEW.e2b IS NOT NULL) EXECUTE FUNCTION time_retention();
