-- The scopes `monitor` and `operate`, and audited reads.

ALTER TABLE tidegate.api_tokens
    DROP CONSTRAINT api_tokens_scope_check,
    ADD CONSTRAINT api_tokens_scope_check CHECK (scope IN ('monitor', 'read', 'operate', 'manage'));

CREATE INDEX audited_reads ON tidegate.audit_log (actor, at) WHERE action = 'rows.read';
