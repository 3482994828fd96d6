-- Values are encrypted by the cluster key.
CREATE TABLE towline_settings (
    name  text PRIMARY KEY,
    value bytea NOT NULL
);

-- A replica is named after its volume, so it has the same id after a restart.
CREATE TABLE towline_replicas (
    id      text PRIMARY KEY,
    url     text NOT NULL,
    -- How many more sandboxes it would take.
    room    integer NOT NULL DEFAULT 0,
    expires timestamptz NOT NULL,
    -- Only a lease that has ended gives up its sessions. One that has merely expired can still be renewed.
    ended   boolean NOT NULL DEFAULT false
);

CREATE TABLE towline_records (
    id      text PRIMARY KEY,
    kind    text NOT NULL,
    user_id text NOT NULL,
    key     text,
    request text NOT NULL,
    -- NULL while the id is only reserved.
    record  json,
    -- The replica that reserved the id, or that has the session.
    holder  text,
    -- Rises whenever the holder changes. Each of the holder's writes names it.
    fence   bigint NOT NULL DEFAULT 1,
    -- A codebase's archive, or a session's last snapshot.
    blob    text NOT NULL DEFAULT '',
    blob_at timestamptz,

    -- The rest is for sessions. A sandbox is a directory on the holder's volume.
    pairing       bytea,
    sandbox       text NOT NULL DEFAULT '',
    state         text NOT NULL DEFAULT '',
    last_used     timestamptz NOT NULL DEFAULT now(),
    restored_from timestamptz,
    UNIQUE (kind, key)
);
CREATE INDEX ON towline_records (user_id, kind);
CREATE INDEX ON towline_records (holder) WHERE holder IS NOT NULL;
CREATE INDEX ON towline_records (last_used) WHERE state = 'idle';

-- The requests with effects that have begun, and that no snapshot's journal holds yet.
CREATE TABLE towline_requests (
    session text NOT NULL REFERENCES towline_records ON DELETE CASCADE,
    name    bytea NOT NULL,
    number  bigint GENERATED ALWAYS AS IDENTITY,
    -- When the volume that knew the outcome was given up.
    lost    timestamptz,
    PRIMARY KEY (session, name, number)
);
CREATE INDEX ON towline_requests (lost) WHERE lost IS NOT NULL;

-- The blobs that no record names.
CREATE TABLE towline_garbage (
    blob text PRIMARY KEY,
    due  timestamptz NOT NULL DEFAULT now()
);
