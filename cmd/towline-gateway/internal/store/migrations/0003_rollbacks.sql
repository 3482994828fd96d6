ALTER TABLE towline_records
    -- The moments that a session has gone back to, the latest first.
    ADD rollbacks timestamptz[] NOT NULL DEFAULT '{}',
    -- The earliest of them of which its agent has had no notice.
    ADD untold timestamptz;
UPDATE towline_records SET rollbacks = ARRAY[restored_from] WHERE restored_from IS NOT NULL;
ALTER TABLE towline_records DROP restored_from;
