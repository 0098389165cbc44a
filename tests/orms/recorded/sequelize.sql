CREATE TABLE `sale` (`id` INTEGER PRIMARY KEY AUTOINCREMENT, `at` DATETIME, `day` DATE, `paid` TINYINT(1), `opens` TIME, `price` DECIMAL(10,2), `ref` UUID, `doc` JSON);
INSERT INTO "sale" VALUES(1,'2026-05-01 10:00:00.120 +00:00','2026-05-01',1,'07:30:00',12.5,'6f1c0c0e-3b5e-4c57-9d53-0d6f4b0b8a10','{"name":"café","id":1,"tags":["a","b"]}');
INSERT INTO "sale" VALUES(2,'2026-05-02 23:59:59.000 +00:00','2026-05-02',0,'23:05:09',3,'00000000-0000-4000-8000-00000000abcd','{"name":"tea","id":2,"tags":[]}');
INSERT INTO "sale" VALUES(3,'2026-12-31 00:00:00.345 +00:00','2026-12-31',1,'00:00:00',0.99,'ffffffff-ffff-4fff-bfff-ffffffffffff','{"name":"a \"b\"","id":3,"tags":[1.5]}');
