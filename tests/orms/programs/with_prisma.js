const { PrismaBetterSQLite3 } = require("@prisma/adapter-better-sqlite3");
const { PrismaClient } = require("@prisma/client");
const [file, step] = process.argv.slice(2);

// Milliseconds are what Prisma's native engine writes.
const adapter = new PrismaBetterSQLite3({ url: `file:${file}` }, { timestampFormat: "unixepoch-ms" });
const db = new PrismaClient({ adapter });
// `prisma migrate` downloads a program from outside npm, so the table is made here in its types.
const create = `CREATE TABLE "sale" ("id" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, "at" DATETIME NOT NULL,
  "paid" BOOLEAN NOT NULL, "price" DECIMAL NOT NULL, "ref" TEXT NOT NULL, "doc" JSONB NOT NULL)`;
const data = require("./sales.json").map(({ day, opens, ...sale }) => sale);
(step === "create" ? db.$executeRawUnsafe(create) : db.sale.createMany({ data })).then(() => db.$disconnect());
