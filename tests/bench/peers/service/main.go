// What one would write in place of `cellsync serve`: a pooled HTTP service on PostgreSQL, with
// prepared statements. Usage: service ADDRESS POSTGRES_URL
package main

import (
	"context"
	"encoding/json"
	"log"
	"net/http"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"
)

const topTen = `SELECT json_build_object('rows', json_agg(top))::text FROM (
	SELECT account_id, best FROM score WHERE season = $1 ORDER BY best DESC, achieved_at LIMIT 10) top`

func main() {
	pool, err := pgxpool.New(context.Background(), os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	answer := func(w http.ResponseWriter, sql string, arguments ...any) {
		var text []byte
		if err := pool.QueryRow(context.Background(), sql, arguments...).Scan(&text); err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.Write(text)
	}
	http.HandleFunc("POST /v1/call/transfer", func(w http.ResponseWriter, r *http.Request) {
		var body struct{ Payer, Payee, Amount int64 }
		json.NewDecoder(r.Body).Decode(&body)
		answer(w, "SELECT transfer($1, $2, $3)::text", body.Payer, body.Payee, body.Amount)
	})
	http.HandleFunc("GET /v1/rows/account/{id}", func(w http.ResponseWriter, r *http.Request) {
		answer(w, "SELECT to_json(a)::text FROM account a WHERE id = $1", r.PathValue("id"))
	})
	http.HandleFunc("POST /v1/query", func(w http.ResponseWriter, r *http.Request) {
		var body struct{ Args [1]int64 }
		json.NewDecoder(r.Body).Decode(&body)
		answer(w, topTen, body.Args[0])
	})
	log.Fatal(http.ListenAndServe(os.Args[1], nil))
}
