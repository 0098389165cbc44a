-- name: of_device
SELECT number, name, database, generation FROM tidegate.timelines WHERE device_id = %s ORDER BY number;

-- name: save
INSERT INTO tidegate.timelines (device_id, number, name, database, generation)
SELECT %s, number, name, database, generation
FROM json_populate_recordset(NULL::tidegate.timelines, %s::json)
ON CONFLICT (device_id, number) DO UPDATE SET database = excluded.database;

-- name: earlier_holders
-- The source's other devices that had this database first, with their timelines of it.
SELECT d.name, array_agg(t.number)
FROM tidegate.timelines t JOIN tidegate.devices d ON d.id = t.device_id
WHERE t.database = %(database)s AND d.source_id = %(source_id)s AND d.id <> %(device_id)s
GROUP BY d.name
HAVING min(t.began_at) < (SELECT min(began_at) FROM tidegate.timelines
                          WHERE device_id = %(device_id)s AND database = %(database)s)
ORDER BY min(t.began_at) LIMIT %(most)s;
