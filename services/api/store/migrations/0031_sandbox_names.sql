-- What a user calls a sandbox. A name is free again as soon as the deletion has begun.
ALTER TABLE sandboxes ADD name text;
CREATE UNIQUE INDEX sandbox_names ON sandboxes (project_id, name)
    WHERE name IS NOT NULL AND state <> 'deleting';
