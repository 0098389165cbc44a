require "active_record"
require "json"

file, step = ARGV
ActiveRecord::Base.establish_connection(adapter: "sqlite3", database: file, timeout: 5000)

class Sale < ActiveRecord::Base
  self.table_name = "sale"
end

if step == "create"
  ActiveRecord::Base.connection.create_table(:sale) do |t|
    t.datetime :at, precision: 6
    t.date :day
    t.time :opens
    t.boolean :paid
    t.string :ref
    t.json :doc
    t.decimal :price, precision: 10, scale: 2
  end
else
  Sale.create!(JSON.parse(File.read(File.join(__dir__, "sales.json"), encoding: "UTF-8")))
end
