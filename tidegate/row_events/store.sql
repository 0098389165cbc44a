-- name: find
SELECT topic, fields::text, schema_id FROM tidegate.row_topics
WHERE source = %s AND source_table = %s

-- name: fields
SELECT fields::text FROM tidegate.row_topics WHERE topic = %s;

-- name: create
INSERT INTO tidegate.row_topics (topic, source, source_table) VALUES (%s, %s, %s)
ON CONFLICT DO NOTHING;

-- name: add_schema
WITH added AS (
    INSERT INTO tidegate.row_schemas (id, topic, version, text)
    SELECT %(id)s, %(topic)s, count(*) + 1, %(text)s FROM tidegate.row_schemas WHERE topic = %(topic)s
    ON CONFLICT (id) DO NOTHING RETURNING id
)
UPDATE tidegate.row_topics SET fields = %(fields)s::jsonb, schema_id = added.id
FROM added WHERE topic = %(topic)s;

-- name: schema_by_id
SELECT id, topic, version, text FROM tidegate.row_schemas JOIN tidegate.row_topics USING (topic)
WHERE id = %s::bigint AND source = coalesce(%s, source);

-- name: schemas_of
SELECT id, topic, version, text FROM tidegate.row_schemas JOIN tidegate.row_topics USING (topic)
WHERE topic = %s AND source = coalesce(%s, source) ORDER BY version;

-- name: approved_tables
SELECT DISTINCT source_table FROM tidegate.schema_reviews
WHERE source_id = %s AND status = 'approved' ORDER BY 1;

-- name: states
SELECT t.source_table, t.topic, t.schema_id, t.oversized_events, t.last_oversized_at,
       (SELECT error FROM tidegate.outbox_lanes WHERE topic = t.topic), pending.*, (
    SELECT count(*) FROM tidegate.jobs j JOIN tidegate.sources s ON s.id = j.source_id
    WHERE s.name = t.source AND j.source_table = t.source_table AND j.kind = 'backfill'
      AND j.state = 'running') AS backfilling_lineages, ARRAY(
    SELECT string_agg(field ->> 'name', ', ' ORDER BY place)
    FROM jsonb_array_elements(t.fields) WITH ORDINALITY AS each (field, place)
    GROUP BY field ->> 'column' HAVING count(DISTINCT field ->> 'type') > 1
    ORDER BY min(place)) AS retyped_fields
FROM tidegate.row_topics t, LATERAL (
    SELECT coalesce(sum(message_count), 0) AS pending_events,
           coalesce(sum(length(parcel)), 0) AS pending_bytes, min(created_at) AS oldest_pending_at
    FROM tidegate.outbox WHERE topic = t.topic) AS pending
WHERE t.source = %s ORDER BY t.source_table;

-- name: count_oversized
UPDATE tidegate.row_topics SET oversized_events = oversized_events + %s, last_oversized_at = now()
WHERE topic = %s;
