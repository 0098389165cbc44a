-- API tokens, which connector has which source, and each source's live figures.

CREATE TABLE tidegate.api_tokens (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name        text NOT NULL,
    secret_hash bytea NOT NULL UNIQUE,
    scope       text NOT NULL CHECK (scope IN ('read', 'manage')),
    -- NULL for all sources.
    source_id   integer REFERENCES tidegate.sources ON DELETE CASCADE,
    created_at  timestamptz NOT NULL DEFAULT now(),
    revoked_at  timestamptz
);

CREATE TABLE tidegate.source_leases (
    source_id  integer PRIMARY KEY REFERENCES tidegate.sources ON DELETE CASCADE,
    owner      text NOT NULL,
    -- Rises each time that the source is claimed.
    term       bigint NOT NULL DEFAULT 1,
    expires_at timestamptz NOT NULL
) WITH (fillfactor = 30);

-- A source has no row until there is something to say.
CREATE TABLE tidegate.source_states (
    source_id        integer PRIMARY KEY REFERENCES tidegate.sources ON DELETE CASCADE,
    in_flight_bytes  bigint NOT NULL DEFAULT 0,
    halted_since     timestamptz,
    -- NULL where the broker has no management API.
    queue_bytes      bigint,
    queue_messages   bigint,
    overflows        bigint NOT NULL DEFAULT 0,
    last_overflow_at timestamptz
) WITH (fillfactor = 30);

-- Work that any API or connector process can do, and that one of them should do now and then.
CREATE TABLE tidegate.chores (
    name     text PRIMARY KEY,
    taken_at timestamptz NOT NULL
) WITH (fillfactor = 30);

CREATE INDEX ON tidegate.audit_log (source, id);
