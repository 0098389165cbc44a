const { Sequelize, DataTypes: T } = require("sequelize");
const [storage, step] = process.argv.slice(2);

const db = new Sequelize({ dialect: "sqlite", storage, logging: false });
const Sale = db.define(
  "sale",
  { at: T.DATE, day: T.DATEONLY, paid: T.BOOLEAN, opens: T.TIME, price: T.DECIMAL(10, 2), ref: T.UUID, doc: T.JSON },
  { freezeTableName: true, timestamps: false },
);
step === "create" ? db.sync() : Sale.bulkCreate(require("./sales.json"));
