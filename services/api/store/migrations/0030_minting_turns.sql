-- Which host of a cluster may mint the token of that name now. A refresh token is good only once,
-- so no two may try. A turn lapses if its host is lost.
CREATE TABLE minting_turns (
    name text PRIMARY KEY,
    node text NOT NULL,
    expires_at timestamptz NOT NULL
);
