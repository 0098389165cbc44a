-- Each form that a session of the console has sent, so that sending it again does nothing.
CREATE TABLE tidegate.console_results (
    session_hash bytea NOT NULL REFERENCES tidegate.console_sessions ON DELETE CASCADE,
    id           text NOT NULL,
    sent_at      timestamptz NOT NULL DEFAULT now(),
    -- The connection that is doing the work. NULL once that has ended.
    backend_pid  integer,
    may_repeat   boolean NOT NULL DEFAULT false,
    -- Encrypted with a key that only the session's cookie gives. It is removed after an hour.
    outcome      bytea,
    PRIMARY KEY (session_hash, id)
);

CREATE INDEX ON tidegate.console_results (sent_at) WHERE outcome IS NOT NULL;
