-- What keeps failing in each worker: a list of {service, source, error, since}.
ALTER TABLE tidegate.heartbeats ADD failures jsonb NOT NULL DEFAULT '[]';
