// A voting app on node-redis 4, which speaks RESP2: front ends queue ballots, workers count them.

const assert = require('node:assert/strict');
const { createClient, WatchError } = require('node-redis-4');
const { address, range, test, waitUntil, waitUntilBlocked } = require('./support');

const OPTIONS = ['cats', 'dogs', 'owls', 'newts'];
const CLOSE_POLL = 'close';

async function connect(t) {
  const client = await createClient({ socket: address }).connect();
  t.after(() => client.disconnect());
  return client;
}

const counter = (option) => `votes:${option}`;
const tally = async (client) => (await client.mGet(OPTIONS.map(counter))).map(Number);

/** Counts a ballot, and takes back the voter's earlier one. Workers may race for one voter. */
async function count(client, { voter, option }) {
  const record = `voter:${voter}`;
  for (;;) {
    await client.watch(record);
    const earlier = await client.hGet(record, 'option');
    const change = client.multi().incr(counter(option));
    if (earlier) change.decr(counter(earlier));
    try {
      return await change.hSet(record, 'option', option).hIncrBy(record, 'ballots', 1).exec();
    } catch (error) {
      if (!(error instanceof WatchError)) throw error;
    }
  }
}

/** Returns the number of ballots that it counted. */
async function work(client) {
  for (let counted = 0; ; counted++) {
    const { element } = await client.brPop('ballots', 0);
    if (element === CLOSE_POLL) return counted;
    await count(client, JSON.parse(element));
  }
}

test('each voter counts once, however often they change their mind', async (t) => {
  const [voters, rounds] = [range(50), 3];
  const web = await connect(t);
  const workers = (await Promise.all(range(3).map(() => connect(t)))).map(work);
  await waitUntilBlocked(web, workers.length);

  const vote = (voter, round) => {
    const option = OPTIONS[(voter * (round + 1)) % OPTIONS.length];
    return web.lPush('ballots', JSON.stringify({ voter, option }));
  };
  await Promise.all(voters.flatMap((voter) => range(rounds).map((round) => vote(voter, round))));
  await web.lPush(
    'ballots',
    workers.map(() => CLOSE_POLL),
  );
  const counted = await Promise.all(workers);

  assert.equal(
    counted.reduce((sum, each) => sum + each),
    voters.length * rounds,
  );
  assert.ok(
    counted.every((each) => each > 0),
    `a worker got nothing: ${counted}`,
  );
  const records = await Promise.all(voters.map((voter) => web.hGetAll(`voter:${voter}`)));
  assert.deepEqual(
    records.map(({ ballots }) => Number(ballots)),
    voters.map(() => rounds),
  );
  const backers = (option) => records.filter((record) => record.option === option).length;
  assert.deepEqual(await tally(web), OPTIONS.map(backers));
  assert.equal(await web.exists('ballots'), 0);
});

test('counters go up and down from many connections', async (t) => {
  const clients = await Promise.all(range(4).map(() => connect(t)));
  assert.deepEqual(await clients[0].mGet(['votes:cats', 'votes:dogs']), [null, null]);
  const click = (client) => [client.incr('votes:cats'), client.decr('votes:owls')];
  await Promise.all(clients.flatMap((client) => range(100).flatMap(() => click(client))));
  assert.deepEqual(await tally(clients[0]), [400, 0, -400, 0]);
});

test('an idle worker times out, and one that left takes no ballot', async (t) => {
  const web = await connect(t);
  assert.equal(await web.brPop('ballots', 0.05), null);

  const worker = await web.duplicate().connect();
  const abandoned = assert.rejects(worker.brPop('ballots', 0), /Disconnects client/);
  await waitUntilBlocked(web, 1);
  await worker.disconnect();
  await abandoned;
  await waitUntilBlocked(web, 0);
  await web.lPush('ballots', 'late');
  assert.deepEqual(await web.lRange('ballots', 0, -1), ['late']);
});

test('the results page hears each new total', async (t) => {
  const [web, page, totals] = [await connect(t), await connect(t), []];
  await page.subscribe('results', (total) => totals.push(total));
  for (const _ of range(3)) await web.publish('results', String(await web.incr('votes:cats')));
  await waitUntil('all totals arrive', () => totals.length === 3);
  assert.deepEqual(totals, ['1', '2', '3']);
});
