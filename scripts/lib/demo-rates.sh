# shellcheck shell=bash disable=SC2154
# The end of scripts/demo, whose variables it uses: the rate of the realm's `transfer`.
# In each measure, a random player of the first half pays one of PAYEES players in the second half.

RATE_SECONDS=4
BACKLOG=200000

# The best of two numbers of clients, on a copy of the database that cellsync never sees.
rate_of_postgres() {
  local payees=$1 clients pgbench
  pgbench=$("$ROOT/scripts/stack" programs postgres)/pgbench
  cat >"$work/transfer.sql" <<SQL
\\set payer random(1, $HALF)
SELECT transfer(:payer, $HALF + 1 + :payer % $payees, 1)
SQL
  for clients in 4 16; do
    "$pgbench" -n -M prepared -j 2 -c "$clients" -T $((RATE_SECONDS / 2)) -f "$work/transfer.sql" \
      "${CELLSYNC_POSTGRES%/*}/alone" | awk '$1 == "tps" { print int($3) }'
  done | sort -n | tail -1
}

rate_over_http() {
  local payees=$1
  cat >"$work/transfer.lua" <<LUA
wrk.headers["Authorization"] = "Bearer $GAME_TOKEN"
function request()
  local payer = math.random($HALF)
  return wrk.format("POST", "/v1/call/transfer", nil, string.format("[%d, %d, 1]", payer, $HALF + 1 + payer % $payees))
end
LUA
  wrk -t1 -c256 -d"$RATE_SECONDS" --timeout 30 -s "$work/transfer.lua" "http://$API" >"$work/wrk"
  ! grep 'Non-2xx\|Socket errors' "$work/wrk" >&2 || die "some calls failed"
  awk '$1 == "Requests/sec:" { print int($2) }' "$work/wrk"
}

# From the first event sent until PostgreSQL has the last.
rate_through_kafka() {
  local payees=$1 began
  shuf -r -i "1-$HALF" -n "$BACKLOG" | awk -v half="$HALF" -v payees="$payees" '{
    printf "%d|{\"op\": \"call\", \"function\": \"transfer\", \"args\": [%d, %d, 1]}\n", $1, $1, half + 1 + $1 % payees
  }' >"$work/transfers"
  cellsync sync
  began=$(date +%s%N)
  kcat -P -K '|' -b "$CELLSYNC_KAFKA" -t realm.events -l "$work/transfers"
  cellsync sync
  echo $((BACKLOG * 1000000000 / ($(date +%s%N) - began)))
}

print_rates() {
  local label=$1 payees=$2 alone over_http through_kafka
  alone=$(rate_of_postgres "$payees")
  over_http=$(rate_over_http "$payees")
  through_kafka=$(rate_through_kafka "$payees")
  printf '%-22s %16s %20s %24s\n' "$label" "$alone" "$over_http" "$through_kafka"
}

compare_rates() {
  local gold
  HALF=$((DORMANT / 2))
  heading "Calls of transfer() a second, with all servers sharing this machine's $(nproc) cores"
  cellsync warm account >/dev/null
  gold=$(sql -c 'SELECT sum(gold) FROM account')
  printf '%-22s %16s %20s %24s\n' "" "PostgreSQL alone" "cellsync over HTTP" "cellsync through Kafka"
  print_rates "Between any players" "$HALF"
  print_rates "All to one player" 1
  expect "$(sql -c 'SELECT sum(gold) FROM account')" "$gold"
}
