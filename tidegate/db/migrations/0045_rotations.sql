-- Passwords that devices change by themselves, and units that are refused.

-- NULL while a device has the password that it was created with.
ALTER TABLE tidegate.devices ADD password_set_at timestamptz;
UPDATE tidegate.devices d SET password_set_at = changed.at
FROM tidegate.sources s, (
    SELECT source, subject, max(at) AS at FROM tidegate.audit_log
    WHERE action IN ('device.rotate', 'device.enrol') GROUP BY 1, 2) AS changed
WHERE s.id = d.source_id AND (changed.source, changed.subject) = (s.name, d.name);

-- The kinds of request that the device's agent answers.
ALTER TABLE tidegate.device_statuses ADD answers text[];

-- A rotation that is pending. `id` is the `request_id` of each request for it.
CREATE TABLE tidegate.rotations (
    device_id    bigint PRIMARY KEY REFERENCES tidegate.devices ON DELETE CASCADE,
    id           uuid NOT NULL DEFAULT gen_random_uuid(),
    requested_at timestamptz NOT NULL DEFAULT now(),
    requested_by text NOT NULL,
    asked_at     timestamptz,
    attempts     integer NOT NULL DEFAULT 0,
    error        text,
    -- Of the password that the device has made and stored.
    next_hash    text
);

-- A rotation ends with its unit's account. Its hash must never reach the account of another unit.
CREATE FUNCTION tidegate.end_rotation() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM tidegate.rotations WHERE device_id = NEW.id;
    RETURN NULL;
END
$$;
CREATE TRIGGER end_rotation AFTER UPDATE OF enrolment, revoked_at, deleted_at ON tidegate.devices
    FOR EACH ROW WHEN (NEW.enrolment IS DISTINCT FROM 'enrolled'
                       OR coalesce(NEW.revoked_at, NEW.deleted_at) IS NOT NULL)
    EXECUTE FUNCTION tidegate.end_rotation();

CREATE OR REPLACE FUNCTION tidegate.device_facts(d tidegate.devices) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object(
        'device', d.name, 'revoked_at', d.revoked_at, 'deleted_at', d.deleted_at,
        'enrolment', d.enrolment, 'unit', encode(d.enrolment_key_hash, 'hex'),
        'account', coalesce(encode(sha256(convert_to(d.password_hash, 'UTF8')), 'hex'),
                            d.lost_account),
        'password_set_at', d.password_set_at,
        'rotation', (SELECT to_jsonb(r) - '{device_id, asked_at, attempts, error}'::text[]
                     FROM tidegate.rotations r WHERE device_id = d.id))
$$;

-- Each account in force, with its password's age, and what keeps that password from changing.
CREATE VIEW tidegate.device_passwords AS
SELECT d.id AS device_id, d.source_id, p.set_at, p.can_rotate, p.is_old, r.requested_at,
       r.requested_by, r.error,
       CASE WHEN r.next_hash IS NOT NULL THEN NULL
            WHEN (r.id IS NOT NULL OR p.is_old) AND p.was_seen AND NOT p.can_rotate THEN 'unable'
            WHEN r.error IS NOT NULL THEN 'failed'
            WHEN r.attempts > 5 THEN 'unanswered' END AS obstacle
FROM tidegate.devices d
CROSS JOIN LATERAL (
    SELECT coalesce(d.password_set_at, d.created_at) AS set_at,
           coalesce(d.enrolment = 'enrolled' AND 'rotate' = ANY (t.answers), false) AS can_rotate,
           coalesce(coalesce(d.password_set_at, d.created_at)
                    < now() - (s.policy ->> 'rotate_after_days')::integer * interval '1 day', false)
               AS is_old,
           t.device_id IS NOT NULL OR d.enrolment IS DISTINCT FROM 'enrolled' OR EXISTS (
               SELECT FROM tidegate.edge_table_lineages WHERE device_id = d.id) AS was_seen
    FROM tidegate.sources s LEFT JOIN tidegate.device_statuses t ON t.device_id = d.id
    WHERE s.id = d.source_id AND s.deleted_at IS NULL LIMIT 1) AS p
LEFT JOIN LATERAL (SELECT * FROM tidegate.rotations WHERE device_id = d.id LIMIT 1) AS r ON true
WHERE d.username IS NOT NULL AND d.revoked_at IS NULL AND d.deleted_at IS NULL;

-- The last time that a unit was kept out under each name. No device may have the name.
CREATE TABLE tidegate.refused_units (
    source_id integer NOT NULL REFERENCES tidegate.sources ON DELETE CASCADE,
    name      text NOT NULL,
    -- Its enrolment was refused; the broker refuses its password; or an operator issued another.
    kind      text NOT NULL CHECK (kind IN ('enrolment', 'password', 'issued')),
    reason    text,
    first_at  timestamptz NOT NULL DEFAULT now(),
    last_at   timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (source_id, name)
);

-- The refusals that still hold. One ends when its device is heard, with two exceptions. A unit that
-- cannot enrol may be a second one under the name, and counts while it keeps asking. And a message
-- that was on its way when a password was issued proves nothing, if its agent has run since before.
CREATE VIEW tidegate.standing_refusals AS
SELECT r.*, d.id AS device_id
FROM tidegate.refused_units r
LEFT JOIN tidegate.devices d ON (d.source_id, d.name) = (r.source_id, r.name) AND d.deleted_at IS NULL
LEFT JOIN LATERAL (SELECT * FROM tidegate.device_contacts WHERE device_id = d.id LIMIT 1) AS c ON true
WHERE d.id IS NOT NULL AND r.last_at >= coalesce(c.last_seen_at, '-infinity')
   OR r.kind = 'enrolment' AND r.last_at > now() - interval '10 min'
   OR r.kind = 'issued' AND c.is_offline AND r.last_at > (
       SELECT (identity #>> '{instances, -1, first_heard_at}')::timestamptz
       FROM tidegate.device_statuses WHERE device_id = d.id);
