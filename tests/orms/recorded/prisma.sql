CREATE TABLE "sale" ("id" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, "at" DATETIME NOT NULL,
  "paid" BOOLEAN NOT NULL, "price" DECIMAL NOT NULL, "ref" TEXT NOT NULL, "doc" JSONB NOT NULL);
INSERT INTO "sale" VALUES(1,1777629600120,1,12.5,'6f1c0c0e-3b5e-4c57-9d53-0d6f4b0b8a10','{"name":"café","id":1,"tags":["a","b"]}');
INSERT INTO "sale" VALUES(2,1777766399000,0,3,'00000000-0000-4000-8000-00000000abcd','{"name":"tea","id":2,"tags":[]}');
INSERT INTO "sale" VALUES(3,1798675200345,1,0.99,'ffffffff-ffff-4fff-bfff-ffffffffffff','{"name":"a \"b\"","id":3,"tags":[1.5]}');
