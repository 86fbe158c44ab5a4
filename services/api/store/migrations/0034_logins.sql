ALTER TABLE users
    -- The provider's issuer, a space, and its name for the person. Null before the first login.
    ADD subject text,
    -- As the provider last gave them.
    ADD groups jsonb NOT NULL DEFAULT '[]',
    ADD UNIQUE (organisation_id, subject);

CREATE TABLE group_roles (
    project_id bigint NOT NULL REFERENCES projects,
    name text NOT NULL,
    role text NOT NULL CHECK (role_rank(role) IS NOT NULL),
    PRIMARY KEY (project_id, name)
);

-- The highest role in each project that those groups have.
CREATE FUNCTION roles_of_groups(organisation bigint, groups jsonb)
RETURNS TABLE (project_id bigint, role text) LANGUAGE sql STABLE AS $$
    SELECT DISTINCT ON (project_id) project_id, role
    FROM group_roles r JOIN projects p ON p.id = project_id
    WHERE organisation_id = organisation AND removed_at IS NULL AND groups ? r.name
    ORDER BY project_id, role_rank(role) DESC
$$;

-- What an admin has granted by hand is left as it is.
CREATE FUNCTION follow_groups(person users) RETURNS void LANGUAGE sql AS $$
    DELETE FROM grants WHERE user_id = person.id AND from_groups AND project_id NOT IN (
        SELECT project_id FROM roles_of_groups(person.organisation_id, person.groups));
    INSERT INTO grants AS g SELECT person.id, project_id, role, true
    FROM roles_of_groups(person.organisation_id, person.groups) WHERE person.offboarded_at IS NULL
    ON CONFLICT (user_id, project_id) DO UPDATE SET role = excluded.role
    WHERE g.from_groups AND g.role <> excluded.role;
$$;

CREATE FUNCTION note_groups() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_TABLE_NAME = 'users' THEN
        PERFORM follow_groups(NEW);
    ELSE
        PERFORM follow_groups(u) FROM users u
        WHERE groups ? coalesce(NEW.name, OLD.name) AND organisation_id = (
            SELECT organisation_id FROM projects WHERE id = coalesce(NEW.project_id, OLD.project_id));
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER note AFTER INSERT OR UPDATE OF groups ON users
    FOR EACH ROW EXECUTE FUNCTION note_groups();
CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON group_roles
    FOR EACH ROW EXECUTE FUNCTION note_groups();

ALTER TABLE keys
    -- Only a login has it. The key ends then, unless the provider has renewed the login.
    ADD good_until timestamptz,
    -- The refresh token, which only credd can decrypt, and when to use it next.
    ADD renewal text,
    ADD renew_at timestamptz,
    -- Who made it during a login. It outlives that login, and ends with the offboarding.
    ADD maker_id bigint REFERENCES users,
    -- {"issuer", "audience", "claims"}. Nobody has such a key: a token that matches gets a child.
    ADD trust jsonb,
    -- It is such a child, and is deleted when it has expired.
    ADD traded boolean NOT NULL DEFAULT false;
CREATE INDEX ON keys (good_until) WHERE good_until IS NOT NULL;
CREATE INDEX ON keys (expires_at) WHERE traded;
CREATE INDEX ON keys (maker_id) WHERE maker_id IS NOT NULL;

-- A token is traded only once.
CREATE TABLE traded_tokens (
    digest text PRIMARY KEY,
    expires_at timestamptz NOT NULL
);
