// Signs a player up for the game example, and reads the row back: node player.js NAME [REQUEST]
//
// REQUEST identifies this attempt to sign up, as an Idempotency-Key header would. Give it again to
// repeat the attempt safely; leave it out for a new one.
//
// Needs `npm install`, and CELLSYNC_KAFKA, CELLSYNC_COMMON and CELLSYNC_FINDER.

const { randomUUID } = require("node:crypto");
const { setTimeout: sleep } = require("node:timers/promises");
const Redis = require("ioredis");
const { Kafka, Partitioners, logLevel } = require("kafkajs");

const topic = process.env.CELLSYNC_TOPIC ?? "game.events";
const kafka = new Kafka({ brokers: process.env.CELLSYNC_KAFKA.split(","), logLevel: logLevel.ERROR });
const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });

const servers = new Map();
function connect(url) {
  if (!servers.has(url)) servers.set(url, new Redis(url));
  return servers.get(url);
}
const common = connect(process.env.CELLSYNC_COMMON);
const finder = connect(process.env.CELLSYNC_FINDER);

const escape = (text) => text.replaceAll("%", "%25").replaceAll(":", "%3A") || "%";

// Returns the event's outcome. Its id makes sending it again safe.
async function submit(key, event, attempts = 12, waitMs = 5000) {
  const name = `cellsync::outcome:${escape(event.id)}`;
  const listener = common.duplicate();
  const heard = new Promise((resolve) => listener.on("message", (_, outcome) => resolve(outcome)));
  try {
    // Once subscribed, read the key: the outcome is either there or still to be sent.
    await listener.subscribe(name);
    for (let attempt = 0; attempt < attempts; attempt++) {
      const messages = [{ key, value: JSON.stringify(event) }];
      await producer.send({ topic, messages }).catch((error) => console.error(error.message));
      const outcome =
        (await common.get(name)) ?? (await Promise.race([heard, sleep(waitMs, null, { ref: false })]));
      if (outcome) return JSON.parse(outcome);
    }
    throw new Error("no outcome yet; the event may still take effect");
  } finally {
    listener.disconnect();
  }
}

// Returns the row, or null if there is none.
async function readRow(table, key) {
  const rowKey = escape(String(key));
  for (let attempt = 0; attempt < 100; attempt++) {
    const [ready, cell] = await finder.mget("cellsync::ready", `${table}::cell:${rowKey}`);
    if (ready && !cell) return null;
    const address = ready && (await common.hget("cellsync::cells", cell));
    if (address) {
      const read = connect(address).multi().exists("cellsync::ready").hgetall(`${table}:${rowKey}`);
      const [[, cellReady], [, row]] = await read.exec();
      if (cellReady && Object.keys(row).length > 0) return row;
    }
    // A server is being rebuilt, or the row has just moved or been deleted.
    await sleep(100);
  }
  throw new Error("Redis is not ready");
}

async function main(player, request = randomUUID()) {
  await producer.connect();
  // An id made of the name would give a second "jane" the first one's outcome, and her account.
  const signUp = { id: `sign-up:${request}`, op: "insert", table: "account", set: { name: player } };
  const result = await submit(player, signUp);
  if (result.code === "unique") throw new Error("name taken");
  if (result.status !== "applied") throw new Error(`${result.code}: ${result.message}`);
  // JSON.parse rounds integers past 2^53; with such keys, use a parser that keeps them.
  console.log(JSON.stringify(await readRow("account", result.keys[0])));
}

main(process.argv[2], process.argv[3])
  .catch((error) => {
    console.error(error.message);
    process.exitCode = 1;
  })
  .finally(() => {
    servers.forEach((server) => server.disconnect());
    return producer.disconnect();
  });
