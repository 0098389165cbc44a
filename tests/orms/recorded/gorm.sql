CREATE TABLE `sale` (`id` integer PRIMARY KEY AUTOINCREMENT,`at` datetime,`paid` boolean,`ref` uuid);
INSERT INTO "sale" VALUES(1,'2026-05-01 10:00:00.12+00:00',1,'6f1c0c0e-3b5e-4c57-9d53-0d6f4b0b8a10');
INSERT INTO "sale" VALUES(2,'2026-05-02 23:59:59+00:00',0,'00000000-0000-4000-8000-00000000abcd');
INSERT INTO "sale" VALUES(3,'2026-12-31 00:00:00.345+00:00',1,'ffffffff-ffff-4fff-bfff-ffffffffffff');
