// ioredis with its default options.

const assert = require('node:assert/strict');
const { once } = require('node:events');
const { connect, range, test, waitUntil, waitUntilBlocked } = require('./support');

test('it names its connection, and restores it after being cut off', async (t) => {
  const [client, admin] = [connect(t, { connectionName: 'shop', db: 3 }), connect(t)];
  await client.set('where', 'three');
  assert.match(await client.client('INFO'), /name=shop .*db=3 .*resp=3 .*lib-name=ioredis/);

  const id = await client.client('ID');
  const ready = once(client, 'ready');
  assert.equal(await admin.client('KILL', 'ID', id), 1);
  await ready;
  assert.notEqual(await client.client('ID'), id);
  assert.deepEqual([await client.get('where'), await admin.get('where')], ['three', null]);
});

test('each type comes back as it went in', async (t) => {
  const client = connect(t);
  const bytes = Buffer.from(range(256));
  await client.set('bytes', bytes, 'EX', 1000);
  assert.deepEqual(await client.getBuffer('bytes'), bytes);
  await client.hset('user', { name: 'Zoë', age: 31 });
  assert.deepEqual(await client.hgetall('user'), { name: 'Zoë', age: '31' });
  await client.rpush('list', 'a', 'b', 'c');
  assert.deepEqual(await client.lpop('list', 2), ['a', 'b']);
  await client.sadd('set', 'x', 'y', 'x');
  assert.deepEqual((await client.smembers('set')).sort(), ['x', 'y']);
  await client.zadd('board', 2.5, 'ann', 1, 'bob');
  assert.deepEqual(await client.zrange('board', 0, -1, 'WITHSCORES'), ['bob', '1', 'ann', '2.5']);
  await client.xadd('log', '1-1', 'level', 'warn');
  assert.deepEqual(await client.xrange('log', '-', '+'), [['1-1', ['level', 'warn']]]);
});

test('pipelines keep their order across keys, errors included', async (t) => {
  const client = connect(t, { enableAutoPipelining: true });
  const totals = await Promise.all(range(1000).map((index) => client.incr(`n:${index % 10}`)));
  assert.deepEqual(
    totals,
    range(1000).map((index) => Math.floor(index / 10) + 1),
  );

  const [before, [error], after] = await client
    .pipeline()
    .get('n:0')
    .lpop('n:1')
    .incr('n:2')
    .exec();
  assert.deepEqual(
    [before, after],
    [
      [null, '100'],
      [null, 101],
    ],
  );
  assert.match(error.message, /^WRONGTYPE/);
});

test('a transaction runs whole, or not at all', async (t) => {
  const [client, rival] = [connect(t), connect(t)];
  const transfer = () => client.multi().decrby('ann', 5).incrby('bob', 5);
  assert.deepEqual(await transfer().exec(), [
    [null, -5],
    [null, 5],
  ]);
  await assert.rejects(transfer().call('GET').exec(), /EXECABORT/);
  await client.watch('ann');
  await rival.set('ann', 0);
  assert.equal(await transfer().exec(), null);
  assert.deepEqual(await client.mget('ann', 'bob'), ['0', '5']);
});

test('a defined command runs as a script', async (t) => {
  const client = connect(t);
  client.defineCommand('take', {
    numberOfKeys: 2,
    lua: `if tonumber(redis.call('GET', KEYS[1])) < tonumber(ARGV[1]) then return false end
          return {redis.call('DECRBY', KEYS[1], ARGV[1]), redis.call('INCRBY', KEYS[2], ARGV[1])}`,
  });
  await client.set('stock', 5);
  assert.deepEqual(await client.take('stock', 'cart', 2), [3, 2]);
  // The library must notice NOSCRIPT and send the text again.
  await client.script('FLUSH');
  assert.deepEqual(await client.take('stock', 'cart', 2), [1, 4]);
  assert.equal(await client.take('stock', 'cart', 2), null);
});

test('a scan stream finds every key', async (t) => {
  const client = connect(t);
  const keys = range(500).map((index) => `item:${index}`);
  await client.mset('other', 1, ...keys.flatMap((key) => [key, 1]));
  const pages = await client.scanStream({ match: 'item:*', count: 40 }).toArray();
  assert.deepEqual(new Set(pages.flat()), new Set(keys));
});

test('subscribers hear channels, patterns and shard channels', async (t) => {
  const [publisher, subscriber, heard] = [connect(t), connect(t), []];
  for (const event of ['message', 'pmessage', 'smessage']) {
    subscriber.on(event, (...words) => heard.push([event, ...words].join(' ')));
  }
  await subscriber.subscribe('news');
  await subscriber.psubscribe('sport.*');
  await subscriber.ssubscribe('orders');
  await publisher
    .pipeline()
    .publish('news', 1)
    .publish('sport.ski', 2)
    .spublish('orders', 3)
    .exec();
  await waitUntil('all messages arrive', () => heard.length === 3);
  assert.deepEqual(heard, ['message news 1', 'pmessage sport.* sport.ski 2', 'smessage orders 3']);
});

test('a blocked group reader gets a new entry', async (t) => {
  const [producer, consumer] = [connect(t), connect(t)];
  await producer.xgroup('CREATE', 'jobs', 'team', '$', 'MKSTREAM');
  const read = consumer.xreadgroup('GROUP', 'team', 'ann', 'BLOCK', 0, 'STREAMS', 'jobs', '>');
  await waitUntilBlocked(producer, 1);
  const id = await producer.xadd('jobs', '*', 'resize', 'photo');
  assert.deepEqual(await read, [['jobs', [[id, ['resize', 'photo']]]]]);
  assert.equal(await consumer.xack('jobs', 'team', id), 1);
});
