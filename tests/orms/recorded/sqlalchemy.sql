CREATE TABLE sale (
	id INTEGER NOT NULL, 
	at DATETIME, 
	day DATE, 
	opens TIME, 
	paid BOOLEAN, 
	ref CHAR(32), 
	doc JSON, 
	price NUMERIC(10, 2), 
	PRIMARY KEY (id)
);
INSERT INTO "sale" VALUES(1,'2026-05-01 10:00:00.120000','2026-05-01','07:30:00.000000',1,'6f1c0c0e3b5e4c579d530d6f4b0b8a10','{"name": "caf\u00e9", "id": 1, "tags": ["a", "b"]}',12.5);
INSERT INTO "sale" VALUES(2,'2026-05-02 23:59:59.000000','2026-05-02','23:05:09.000000',0,'0000000000004000800000000000abcd','{"name": "tea", "id": 2, "tags": []}',3);
INSERT INTO "sale" VALUES(3,'2026-12-31 00:00:00.345000','2026-12-31','00:00:00.000000',1,'ffffffffffff4fffbfffffffffffffff','{"name": "a \"b\"", "id": 3, "tags": [1.5]}',0.99);
