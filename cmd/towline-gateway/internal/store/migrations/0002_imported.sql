-- What `towline-gateway migrate` has brought in. A row outlives its record, so that
-- a repeat does not bring back what has since been deleted.
CREATE TABLE towline_imported (
    id text PRIMARY KEY,
    at timestamptz NOT NULL DEFAULT now()
);
