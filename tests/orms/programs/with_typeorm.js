const { DataSource, EntitySchema } = require("typeorm");
const [database, step] = process.argv.slice(2);

const types = { at: "datetime", day: "date", paid: "boolean", opens: "time", price: "decimal", ref: "uuid", doc: "json" };
const columns = { id: { type: Number, primary: true, generated: true } };
for (const [name, type] of Object.entries(types)) columns[name] = { type };
const entities = [new EntitySchema({ name: "sale", columns })];
const sales = require("./sales.json").map((sale) => ({ ...sale, at: new Date(sale.at) }));

new DataSource({ type: "better-sqlite3", database, entities })
  .initialize()
  .then((db) => (step === "create" ? db.synchronize() : db.getRepository("sale").save(sales)));
