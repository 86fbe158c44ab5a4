-- What the sandboxes of the E2B API have used. A row has the samples that were collected together.
CREATE TABLE usage_samples (
    sandbox text NOT NULL,
    project_id bigint NOT NULL,
    cpus integer NOT NULL,
    last bigint NOT NULL, -- the newest sample's time, in seconds since 1970
    samples json NOT NULL, -- an array for each, in the order of SampleField
    PRIMARY KEY (sandbox, last)
);
CREATE INDEX ON usage_samples (last);
