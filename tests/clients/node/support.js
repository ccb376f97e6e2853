// What the Node.js tests share. scripts/test-clients.sh runs them and provides the server.

const nodeTest = require('node:test');
const { setTimeout: sleep } = require('node:timers/promises');
const Redis = require('ioredis');

const TEST_LIMIT_MS = 30_000;
const WAIT_LIMIT_MS = 20_000;
const POLL_INTERVAL_MS = 10;

if (!process.env.SERVER_PORT) throw new Error('run these tests with scripts/test-clients.sh');
const address = { host: '127.0.0.1', port: Number(process.env.SERVER_PORT) };

/** A test with a time limit, on an empty server. */
function test(name, body) {
  nodeTest(name, { timeout: TEST_LIMIT_MS }, async (t) => {
    await connect(t).flushall();
    await body(t);
  });
}

/** An ioredis client that lasts as long as the test. */
function connect(t, options = {}) {
  const client = new Redis({ ...address, ...options });
  t.after(() => client.disconnect());
  return client;
}

async function waitUntil(what, condition) {
  const deadline = Date.now() + WAIT_LIMIT_MS;
  while (!(await condition())) {
    if (Date.now() > deadline) throw new Error(`timed out waiting until ${what}`);
    await sleep(POLL_INTERVAL_MS);
  }
}

/** Takes a client of either library. */
function waitUntilBlocked(client, count) {
  const line = `blocked_clients:${count}\r\n`;
  return waitUntil(`${count} clients block`, async () => (await client.info()).includes(line));
}

const range = (length) => Array.from({ length }, (_, index) => index);

module.exports = { address, connect, range, test, waitUntil, waitUntilBlocked };
