-- Someone who is offboarded keeps the row, so that a name in a record never means two people.
CREATE TABLE users (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    organisation_id bigint NOT NULL REFERENCES organisations,
    name text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    offboarded_at timestamptz,
    -- No request that began before the offboarding can still add a secret.
    cleared boolean NOT NULL DEFAULT false,
    -- Rises when a role is lowered, which ends the requests that were let in before.
    revision bigint NOT NULL DEFAULT 0,
    quota_sandboxes bigint,
    quota_cpus bigint,
    quota_memory_mib bigint,
    UNIQUE (organisation_id, name)
);

CREATE FUNCTION role_rank(role text) RETURNS integer LANGUAGE sql IMMUTABLE AS $$
    SELECT array_position(
        ARRAY['auditor', 'organisation-auditor', 'user', 'project-admin', 'admin'], role)
$$;
-- Such a role holds in every project of the organisation.
CREATE FUNCTION role_is_wide(role text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT role IN ('organisation-auditor', 'admin')
$$;

CREATE TABLE grants (
    user_id bigint NOT NULL REFERENCES users,
    project_id bigint NOT NULL REFERENCES projects,
    role text NOT NULL CHECK (role_rank(role) IS NOT NULL),
    -- A login has made it from the person's groups, and the next login may take it away.
    from_groups boolean NOT NULL DEFAULT false,
    PRIMARY KEY (user_id, project_id)
);
CREATE VIEW grants_in_effect AS
    SELECT g.* FROM grants g JOIN projects p ON p.id = g.project_id WHERE p.removed_at IS NULL;

CREATE FUNCTION role_in(person bigint, project bigint) RETURNS text LANGUAGE sql STABLE STRICT AS $$
    SELECT role FROM grants_in_effect
    WHERE user_id = person AND (project_id = project OR role_is_wide(role))
    ORDER BY role_rank(role) DESC LIMIT 1
$$;

CREATE FUNCTION note_lost_role() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'DELETE' OR role_rank(NEW.role) < role_rank(OLD.role)
        OR role_is_wide(OLD.role) AND NOT role_is_wide(NEW.role) THEN
        UPDATE users SET revision = revision + 1 WHERE id = OLD.user_id;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER note AFTER UPDATE OR DELETE ON grants
    FOR EACH ROW EXECUTE FUNCTION note_lost_role();

-- Null for a service account.
ALTER TABLE keys
    ADD user_id bigint REFERENCES users,
    DROP CONSTRAINT keys_role_check,
    ADD CHECK (role_rank(role) IS NOT NULL);
CREATE INDEX ON keys (user_id);
-- A key with a wide role has tokens in other projects than its own.
CREATE INDEX ON keys (left(id, 6));

-- Without an owner, it is the whole project's. It is shared with users' names, or "*" for all.
ALTER TABLE sandboxes
    ADD owner text,
    ADD shared_with jsonb,
    -- Its owner has been offboarded. It is 'cut_off' until it has been suspended too.
    ADD orphaned text CHECK (orphaned IN ('cut_off', 'suspended'));
CREATE INDEX ON sandboxes (owner) WHERE owner IS NOT NULL;
DROP INDEX sandbox_names;
CREATE UNIQUE INDEX sandbox_names ON sandboxes (project_id, name, coalesce(owner, ''))
    WHERE name IS NOT NULL AND state <> 'deleting';

ALTER TABLE snapshots
    ADD owner text,
    ADD shared_with jsonb,
    DROP CONSTRAINT snapshots_project_id_name_key;
CREATE UNIQUE INDEX ON snapshots (project_id, name, coalesce(owner, ''));

-- A copy of those columns that outlives its sandbox or snapshot for as long as the records do.
CREATE TABLE owners (
    id text PRIMARY KEY,
    owner text NOT NULL,
    shared_with jsonb,
    -- [{"owner", "until"}], oldest first.
    former jsonb NOT NULL DEFAULT '[]',
    deleted_at timestamptz
);
CREATE INDEX ON owners (deleted_at);

CREATE FUNCTION note_owner() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'DELETE' AND OLD.owner IS NOT NULL THEN
        UPDATE owners SET deleted_at = now() WHERE id = OLD.id;
    ELSIF NEW.owner IS NOT NULL
        AND (NEW.owner, NEW.shared_with) IS DISTINCT FROM (OLD.owner, OLD.shared_with) THEN
        INSERT INTO owners AS o VALUES (NEW.id, NEW.owner, NEW.shared_with)
        ON CONFLICT (id) DO UPDATE SET owner = NEW.owner, shared_with = NEW.shared_with,
            former = CASE WHEN o.owner = NEW.owner THEN o.former
                ELSE o.former || jsonb_build_object('owner', o.owner, 'until', now()) END;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER note_owner AFTER INSERT OR UPDATE OR DELETE ON sandboxes
    FOR EACH ROW EXECUTE FUNCTION note_owner();
CREATE TRIGGER note_owner AFTER INSERT OR UPDATE OR DELETE ON snapshots
    FOR EACH ROW EXECUTE FUNCTION note_owner();

-- Each time that an admin has entered something private.
CREATE TABLE entries (
    id text NOT NULL REFERENCES owners ON DELETE CASCADE,
    key_id text NOT NULL,
    admin text NOT NULL,
    reason text NOT NULL,
    time timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON entries (id, time);
