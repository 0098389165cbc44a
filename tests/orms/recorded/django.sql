CREATE TABLE "sale" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "at" datetime NOT NULL, "day" date NOT NULL, "opens" time NOT NULL, "paid" bool NOT NULL, "ref" char(32) NOT NULL, "doc" text NOT NULL CHECK ((JSON_VALID("doc") OR "doc" IS NULL)), "price" decimal NOT NULL);
INSERT INTO "sale" VALUES(1,'2026-05-01 10:00:00.120000','2026-05-01','07:30:00',1,'6f1c0c0e3b5e4c579d530d6f4b0b8a10','{"name": "caf\u00e9", "id": 1, "tags": ["a", "b"]}',12.5);
INSERT INTO "sale" VALUES(2,'2026-05-02 23:59:59','2026-05-02','23:05:09',0,'0000000000004000800000000000abcd','{"name": "tea", "id": 2, "tags": []}',3);
INSERT INTO "sale" VALUES(3,'2026-12-31 00:00:00.345000','2026-12-31','00:00:00',1,'ffffffffffff4fffbfffffffffffffff','{"name": "a \"b\"", "id": 3, "tags": [1.5]}',0.99);
