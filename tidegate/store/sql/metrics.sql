-- name: record
-- Ordered, so that two writers take the same locks in the same order.
INSERT INTO tidegate.source_metrics AS m (source_id, bucket, name, value)
SELECT %(source_id)s, date_bin('10 seconds', now(), 'epoch'), key, value::double precision
FROM json_each_text(%(values)s::json)
ORDER BY key
ON CONFLICT (source_id, bucket, name) DO UPDATE
SET value = CASE WHEN right(m.name, 4) = '_max' THEN greatest(m.value, excluded.value)
                 ELSE m.value + excluded.value END;
