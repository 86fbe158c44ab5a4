-- Each sink's place among its project's records. credd has its address and its token.
CREATE TABLE sinks (
    id text PRIMARY KEY,
    project_id bigint NOT NULL REFERENCES projects,
    name text NOT NULL,
    -- The row is written before credd's entry, and deleted after it. It is not ready meanwhile.
    ready boolean NOT NULL DEFAULT false,
    created_at timestamptz NOT NULL DEFAULT now(),
    changed_at timestamptz NOT NULL DEFAULT now(),
    -- Who has added it. A login's key is left out, since logins end by themselves.
    key_id text,
    user_id bigint REFERENCES users,

    -- Of credd's entry that the columns around this one go with.
    version text,
    -- With commas between them, or null for all.
    kinds text,
    is_chat boolean NOT NULL DEFAULT false,
    -- As the stream of records has it. All that comes before has been delivered.
    cursor text,
    -- The host that sends.
    node text NOT NULL DEFAULT this_node(),

    delivered bigint NOT NULL DEFAULT 0,
    rejected bigint NOT NULL DEFAULT 0,
    delivered_at timestamptz,
    failing_since timestamptz,
    failure text,
    UNIQUE (project_id, name)
);

-- Whether whoever has added it could still do so.
CREATE FUNCTION is_authorised(s sinks) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT coalesce(s.key_id, s.user_id::text) IS NOT NULL
        AND (s.key_id IS NULL OR EXISTS (
            SELECT FROM keys WHERE id = s.key_id AND NOT held
            AND coalesce(least(expires_at, good_until) > now(), true)))
        AND (s.user_id IS NULL OR EXISTS (
            SELECT FROM users WHERE id = s.user_id AND offboarded_at IS NULL
            AND role_rank(role_in(id, s.project_id)) >= role_rank('project-admin')))
$$;

CREATE FUNCTION note_sink() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM add_event(NEW.project_id,
                      CASE WHEN NEW.failure IS NULL THEN 'sink.recovered' ELSE 'sink.failing' END,
                      NULL, NULL, NEW.name || coalesce(': ' || NEW.failure, ''));
    RETURN NULL;
END $$;
CREATE TRIGGER note AFTER UPDATE ON sinks FOR EACH ROW
    WHEN ((NEW.failure IS NULL) <> (OLD.failure IS NULL)) EXECUTE FUNCTION note_sink();

-- A new installation that takes a host's name begins a new audit chain, in which the old one's
-- positions mean nothing.
CREATE FUNCTION forget_positions() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE sinks SET cursor = regexp_replace(
        cursor, '(?<=~)(action|secret)\.' || replace(OLD.name, '.', '\.') || '~[^~]*~', '', 'g')
    WHERE ready;
    RETURN NULL;
END $$;
CREATE TRIGGER forget_replaced AFTER UPDATE ON nodes FOR EACH ROW
    WHEN (NEW.identity <> OLD.identity) EXECUTE FUNCTION forget_positions();
CREATE TRIGGER forget_deleted AFTER DELETE ON nodes
    FOR EACH ROW EXECUTE FUNCTION forget_positions();
