// Plays the realm example over HTTP: node player.js NAME
//
// It needs Node.js 18, GAME_TOKEN, and CELLSYNC_API if that is not http://localhost:8080.
const { randomUUID } = require("node:crypto");
const { createInterface } = require("node:readline");
const { Readable } = require("node:stream");
const { setTimeout: sleep } = require("node:timers/promises");

const api = process.env.CELLSYNC_API ?? "http://localhost:8080";
const token = { Authorization: `Bearer ${process.env.GAME_TOKEN}` };

async function request(path, body) {
  // Every attempt has the same key, so the request is applied once.
  const headers = { ...token, "Idempotency-Key": randomUUID(), "Content-Type": "application/json" };
  const options = { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) };
  for (let attempt = 0; attempt < 30; ++attempt) {
    const answer = await fetch(api + path, options).catch(() => null);
    const text = await answer?.text().catch(() => null);
    if (text && answer.ok) return JSON.parse(text);
    if (text && answer.status < 500) throw new Error(text);
    await sleep(1000);
  }
  throw new Error("no answer; the request may still take effect");
}

async function call(name, args) {
  return (await request(`/v1/call/${name}`, args)).results[0];
}

async function* changes(path, table) {
  const stream = await fetch(`${api}/v1/changes/${path}`, { headers: token });
  for await (const line of createInterface({ input: Readable.fromWeb(stream.body) })) {
    const change = line.startsWith("data: ") && JSON.parse(line.slice("data: ".length));
    if (change.table === table) yield change.row;
  }
}

async function play(name) {
  const player = await call("sign_up", { new_name: name });
  console.log(`${name} has ${(await call("buy", { player, wanted: 1 })).balance} gold`);

  await call("report_score", { player, in_season: 1, points: 500 });
  const score = await request(`/v1/rows/score/${player}/1`);
  const sql = `SELECT count(*) FROM score WHERE season = 1
    AND (best > $1 OR (best = $1 AND (achieved_at, account_id) < ($2, $3)))`;
  const { rows } = await request("/v1/query", { sql, args: [score.best, score.achieved_at, player] });
  console.log(`rank ${1 + rows[0].count}`);

  const accounts = changes(`account/${player}`, "account");
  await accounts.next(); // The row as it is.
  await call("claim_daily", { player });
  console.log(`told of ${(await accounts.next()).value.gold} gold`);
}

play(process.argv[2]).then(
  () => process.exit(0),
  (error) => {
    console.error(error.message);
    process.exit(1);
  },
);
