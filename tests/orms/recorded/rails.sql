CREATE TABLE "sale" ("id" integer PRIMARY KEY AUTOINCREMENT NOT NULL, "at" datetime(6), "day" date, "opens" time, "paid" boolean, "ref" varchar, "doc" json, "price" decimal(10,2));
INSERT INTO "sale" VALUES(1,'2026-05-01 10:00:00.120000','2026-05-01','2000-01-01 07:30:00',1,'6f1c0c0e-3b5e-4c57-9d53-0d6f4b0b8a10','{"name":"café","id":1,"tags":["a","b"]}',12.5);
INSERT INTO "sale" VALUES(2,'2026-05-02 23:59:59','2026-05-02','2000-01-01 23:05:09',0,'00000000-0000-4000-8000-00000000abcd','{"name":"tea","id":2,"tags":[]}',3);
INSERT INTO "sale" VALUES(3,'2026-12-31 00:00:00.345000','2026-12-31','2000-01-01 00:00:00',1,'ffffffff-ffff-4fff-bfff-ffffffffffff','{"name":"a \"b\"","id":3,"tags":[1.5]}',0.99);
