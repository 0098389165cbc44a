-- name: tables
SELECT s.name AS source, m.source_id, m.name, m.source_table, m.record_view AS view
FROM tidegate.mirror_tables m JOIN tidegate.sources s ON s.id = m.source_id AND s.deleted_at IS NULL
WHERE %(source)s::text IS NULL OR s.name = %(source)s
ORDER BY s.name, m.name;

-- name: rows
-- Only the page's rows are turned into text.
SELECT _device, {own}, ARRAY[{texts}]::text[]
FROM (SELECT * FROM {view} WHERE {where} ORDER BY _device, {row} DESC LIMIT {limit}) AS page
ORDER BY _device, {row} DESC;

-- name: bounds
SELECT name FROM (
    SELECT name, row_number() OVER (ORDER BY name COLLATE "C") AS place FROM tidegate.devices
    WHERE source_id = %s AND name > %s COLLATE "C") AS later
WHERE place IN (2, 10, 100, 1000) ORDER BY place;
