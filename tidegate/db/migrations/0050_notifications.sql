-- Webhooks, and what they have been told.

CREATE TABLE tidegate.webhooks (
    source_id     integer PRIMARY KEY REFERENCES tidegate.sources ON DELETE CASCADE,
    -- The address and the signing secret, as a Fernet token under the sealing key.
    sealed        text NOT NULL,
    host          text NOT NULL,
    format        text NOT NULL,
    created_by    text NOT NULL,
    created_at    timestamptz NOT NULL DEFAULT now(),
    error         text,
    failing_since timestamptz,
    -- When the source's causes were last read, and when they are next.
    watched_at    timestamptz,
    watch_at      timestamptz NOT NULL DEFAULT now(),
    -- When a process may next send to it. It is idle unless a request runs or waits for a retry.
    send_at       timestamptz NOT NULL DEFAULT now(),
    is_idle       boolean NOT NULL DEFAULT true
) WITH (fillfactor = 50);

-- A cause on a device, or on the whole source if the device is empty.
CREATE TABLE tidegate.alerts (
    source_id  integer REFERENCES tidegate.webhooks ON DELETE CASCADE,
    cause      text,
    device     text,
    since      timestamptz NOT NULL,
    noticed_at timestamptz NOT NULL,
    gone_at    timestamptz,
    is_told    boolean NOT NULL,
    PRIMARY KEY (source_id, cause, device)
);

CREATE TABLE tidegate.notifications (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    source_id   integer NOT NULL REFERENCES tidegate.webhooks ON DELETE CASCADE,
    -- What a receiver tells a repeat by. A restored database gives its numbers again.
    delivery_id uuid NOT NULL DEFAULT gen_random_uuid(),
    cause       text NOT NULL,
    message     jsonb NOT NULL,
    created_at  timestamptz NOT NULL,
    state       text NOT NULL DEFAULT 'waiting',
    attempts    integer NOT NULL DEFAULT 0,
    error       text
);
CREATE INDEX ON tidegate.notifications (source_id, id);
