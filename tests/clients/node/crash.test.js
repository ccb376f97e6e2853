// BullMQ through a kill -9 of the server, which this file starts for itself.

const assert = require('node:assert/strict');
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const { mkdtempSync } = require('node:fs');
const { tmpdir } = require('node:os');
const { join } = require('node:path');
const { Queue, Worker } = require('bullmq');
const { address, range, test, waitUntil } = require('./support');

const connection = {
  host: address.host,
  port: Number(process.env.SPARE_PORT),
  retryStrategy: () => 50,
};

/** Starts a server, and returns a function that kills it and starts another on the same folder. */
function startServer(t) {
  const [program, ...settings] = process.env.SERVER_COMMAND.split('\n');
  const dir = mkdtempSync(join(tmpdir(), 'crash-'));
  settings.push('--port', connection.port, '--bind', connection.host, '--dir', dir);
  const start = () => spawn(program, settings, { stdio: ['ignore', 'ignore', 'inherit'] });
  let server = start();
  t.after(() => server.kill('SIGKILL'));
  return async () => {
    assert.ok(server.kill('SIGKILL'), 'the server had already ended');
    await once(server, 'exit');
    server = start();
  };
}

test('every accepted job outlives two crashes of the server', async (t) => {
  const crash = startServer(t);
  // Lost connections are expected here, so errors are ignored and only the outcome is judged.
  const own = (part) => {
    t.after(() => part.close(true));
    return part.on('error', () => {});
  };
  const queue = own(new Queue('orders', { connection }));
  const numbers = range(120);
  const kinds = [{}, { priority: 3 }, { delay: 200 }];
  const distant = await queue.add('distant', { keep: 'me' }, { delay: 3_600_000 });
  await Promise.all(numbers.map((number) => queue.add('double', { number }, kinds[number % 3])));

  await crash();
  const counts = await queue.getJobCounts('waiting', 'prioritized', 'delayed');
  assert.deepEqual([counts.waiting, counts.prioritized, counts.delayed], [40, 40, 41]);

  // The second crash comes while a worker has jobs in hand, and the same worker carries on.
  const runs = numbers.map(() => 0);
  let started = 0;
  let finishedBeforeCrash;
  const double = async ({ data }) => {
    runs[data.number]++;
    if (++started === numbers.length / 2) {
      finishedBeforeCrash = await queue.getCompleted();
      await crash();
    }
    return data.number * 2;
  };
  const recovery = {
    lockDuration: 2000,
    stalledInterval: 200,
    maxStalledCount: 10,
    runRetryDelay: 50,
  };
  own(new Worker('orders', double, { connection, concurrency: 4, ...recovery }));
  await waitUntil(
    'all jobs are done',
    async () => (await queue.getCompletedCount()) === numbers.length,
  );

  const results = (await queue.getCompleted()).map((job) => job.returnvalue).sort((a, b) => a - b);
  assert.deepEqual(
    results,
    numbers.map((number) => number * 2),
  );
  assert.ok(finishedBeforeCrash.length > 0);
  for (const { id, data, attemptsStarted } of finishedBeforeCrash) {
    assert.ok(runs[data.number] <= attemptsStarted, `job ${id} ran again after it had finished`);
  }
  assert.deepEqual(
    (await queue.getDelayed()).map((job) => [job.id, job.data]),
    [[distant.id, distant.data]],
  );
});
