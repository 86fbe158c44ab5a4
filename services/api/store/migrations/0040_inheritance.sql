-- A snapshot may hold the decoys that its sandbox was given.
ALTER TABLE snapshots ADD decoys jsonb;
