-- name: take_reply
DELETE FROM tidegate.device_replies
WHERE device_id = %s AND request_id = %s
RETURNING payload;

-- name: answers
SELECT answers FROM tidegate.device_statuses WHERE device_id = %s;
