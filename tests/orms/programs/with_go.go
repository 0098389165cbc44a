// Run as `with_go gorm|sql FILE create|write`. The second is database/sql, whose pure Go driver
// writes a time with Time.String.
package main

import (
	"database/sql"
	_ "embed"
	"encoding/json"
	"os"
	"time"

	"gorm.io/driver/sqlite"
	"gorm.io/gorm"
	_ "modernc.org/sqlite"
)

//go:embed sales.json
var salesJSON []byte

type Sale struct {
	ID   uint
	At   time.Time
	Paid bool   `gorm:"type:boolean"`
	Ref  string `gorm:"type:uuid"`
}

func (Sale) TableName() string { return "sale" }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	orm, file, creates := os.Args[1], os.Args[2], os.Args[3] == "create"
	var sales []Sale
	must(0, json.Unmarshal(salesJSON, &sales))
	if orm == "gorm" {
		db := must(gorm.Open(sqlite.Open(file)))
		if creates {
			must(0, db.AutoMigrate(&Sale{}))
		} else {
			must(0, db.Create(&sales).Error)
		}
		return
	}
	db := must(sql.Open("sqlite", file+"?_pragma=busy_timeout(5000)"))
	if creates {
		must(db.Exec("CREATE TABLE sale (id INTEGER PRIMARY KEY, at DATETIME, paid BOOLEAN, ref UUID)"))
		return
	}
	for _, sale := range sales {
		must(db.Exec("INSERT INTO sale (at, paid, ref) VALUES (?, ?, ?)", sale.At, sale.Paid, sale.Ref))
	}
}
