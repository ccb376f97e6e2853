// BullMQ, whose every step is a Lua script on keys that it doesn't all declare.

const assert = require('node:assert/strict');
const { FlowProducer, Queue, QueueEvents, UnrecoverableError, Worker } = require('bullmq');
const { address, connect, range, test, waitUntil, waitUntilBlocked } = require('./support');

/** BullMQ reports a failed command as an event and tries again, which would hide it from a test. */
function scenario(name, body) {
  test(name, async (t) => {
    const errors = [];
    const own = (part) => {
      t.after(() => part.close(true));
      return part.on('error', (error) => errors.push(error));
    };
    const connection = address;
    const queue = own(new Queue('mail', { connection }));
    const events = own(new QueueEvents('mail', { connection, lastEventId: '0' }));
    const work = (run, options, name = 'mail') =>
      own(new Worker(name, run, { connection, ...options }));
    const reach = (state, count) =>
      waitUntil(
        `${count} jobs are ${state}`,
        async () => (await queue.getJobCountByTypes(state)) === count,
      );
    try {
      await body({
        t,
        queue,
        events,
        work,
        reach,
        flows: () => own(new FlowProducer({ connection })),
      });
    } finally {
      assert.deepEqual(errors, []);
    }
  });
}

scenario('workers share the jobs, and run each once', async ({ queue, work, reach }) => {
  const runs = [];
  const square = async ({ data }) => {
    runs.push(data.number);
    return data.number ** 2;
  };
  for (const name of ['ann', 'bob']) work(square, { name, concurrency: 5 });
  await waitUntil('both workers are listed', async () => (await queue.getWorkersCount()) === 2);
  await queue.addBulk(range(200).map((number) => ({ name: 'square', data: { number } })));
  await reach('completed', 200);
  assert.deepEqual(
    runs.sort((a, b) => a - b),
    range(200),
  );
  for (const job of await queue.getCompleted()) assert.equal(job.returnvalue, job.data.number ** 2);
});

scenario('an idle worker is woken, not left to poll', async ({ t, queue, events, work }) => {
  work(async () => 'awake', { drainDelay: 3600 });
  await waitUntilBlocked(connect(t), 2);
  assert.equal(await (await queue.add('ring', {})).waitUntilFinished(events), 'awake');
});

scenario('delayed jobs wait their time', async ({ queue, work, reach }) => {
  const delays = [600, 200, 400];
  const distant = await queue.add('distant', {}, { delay: 3_600_000 });
  await queue.addBulk(delays.map((delay) => ({ name: 'soon', data: { delay }, opts: { delay } })));
  work(async () => Date.now());
  await reach('completed', delays.length);
  for (const job of await queue.getCompleted()) {
    assert.ok(job.returnvalue >= job.timestamp + job.data.delay, `job ${job.id} ran early`);
  }
  assert.equal(await distant.getState(), 'delayed');
  await distant.promote();
  await reach('completed', delays.length + 1);
});

scenario('a failing job is retried with backoff', async ({ queue, events, work }) => {
  const starts = [];
  work(async () => {
    if (starts.push(Date.now()) < 3) throw new Error('busy');
    return 'sent';
  });
  const job = await queue.add(
    'flaky',
    {},
    { attempts: 5, backoff: { type: 'exponential', delay: 100 } },
  );
  assert.equal(await job.waitUntilFinished(events), 'sent');
  assert.ok(starts[1] - starts[0] >= 100 && starts[2] - starts[1] >= 200, `ran at ${starts}`);
  assert.equal((await queue.getJob(job.id)).attemptsMade, 3);
});

scenario('hopeless jobs fail, and can be retried later', async ({ queue, work, reach }) => {
  let broken = true;
  work(async ({ name }) => {
    if (broken)
      throw name === 'fatal' ? new UnrecoverableError('no address') : new Error('bounced');
  });
  for (const name of ['fatal', 'stubborn']) await queue.add(name, {}, { attempts: 3 });
  await reach('failed', 2);
  const failures = (await queue.getFailed()).map((job) => [
    job.name,
    job.attemptsMade,
    job.failedReason,
  ]);
  assert.deepEqual(failures.sort(), [
    ['fatal', 1, 'no address'],
    ['stubborn', 3, 'bounced'],
  ]);
  broken = false;
  await queue.retryJobs();
  await reach('completed', 2);
});

scenario('jobs run by priority, then in order of arrival', async ({ queue, work, reach }) => {
  // The lowest priority makes a score of 16 digits.
  const priorities = { e: 2_097_151, c: 7, f: 2_097_151, b: 1, d: 7, a: 0 };
  for (const [name, priority] of Object.entries(priorities))
    await queue.add(name, {}, { priority });
  assert.deepEqual(await queue.getCountsPerPriority([1, 7]), { 1: 1, 7: 2 });
  const order = [];
  work(async ({ name }) => order.push(name));
  await reach('completed', 6);
  assert.equal(order.join(''), 'abcdef');
});

scenario('a parent sums its children from another queue', async ({ events, work, flows }) => {
  const part = (value, children) => ({
    name: 'part',
    queueName: 'parts',
    data: { value },
    children,
  });
  const children = [part(1), part(20, [part(300), part(4000)])];
  const { job } = await flows().add({
    name: 'total',
    queueName: 'mail',
    data: { value: 0 },
    children,
  });
  assert.equal(await job.getState(), 'waiting-children');
  const sum = async (job) =>
    Object.values(await job.getChildrenValues()).reduce((a, b) => a + b, job.data.value);
  work(sum);
  work(sum, { concurrency: 3 }, 'parts');
  assert.equal(await job.waitUntilFinished(events), 4321);
});

scenario('a failed child fails its parent', async ({ events, work, flows }) => {
  const children = [{ name: 'child', queueName: 'parts', opts: { failParentOnFailure: true } }];
  const { job } = await flows().add({ name: 'parent', queueName: 'mail', children });
  work(async () => 'the parent ran');
  work(() => Promise.reject(new Error('torn')), {}, 'parts');
  await assert.rejects(job.waitUntilFinished(events), /child bull:parts:.* failed/);
});

scenario('queue events tell the life of a job', async ({ queue, events, work }) => {
  const story = [];
  for (const event of ['added', 'waiting', 'active', 'progress', 'completed']) {
    events.on(event, ({ jobId, data, returnvalue }) =>
      story.push([event, jobId, data ?? returnvalue]),
    );
  }
  await queue.add('letter', {}, { jobId: 'first' });
  work(async (job) => {
    await job.log('licking the stamp');
    await job.updateProgress({ percent: 50 });
    return { to: 'Zoë' };
  });
  await waitUntil('five events arrive', () => story.length === 5);
  assert.deepEqual(story, [
    ['added', 'first', undefined],
    ['waiting', 'first', undefined],
    ['active', 'first', undefined],
    ['progress', 'first', { percent: 50 }],
    ['completed', 'first', { to: 'Zoë' }],
  ]);
  assert.deepEqual(await queue.getJobLogs('first'), { logs: ['licking the stamp'], count: 1 });
});

scenario("a vanished worker's job goes to another", async ({ queue, events, work, reach }) => {
  const stalled = [];
  events.on('stalled', ({ jobId }) => stalled.push(jobId));
  const job = await queue.add('orphan', {});
  const doomed = work(() => new Promise(() => {}), {
    lockDuration: 300,
    skipLockRenewal: true,
    skipStalledCheck: true,
  });
  await reach('active', 1);
  await doomed.close(true);
  work(async () => 'rescued', { stalledInterval: 100 });
  assert.equal(await job.waitUntilFinished(events), 'rescued');
  await waitUntil('the stall is announced', () => stalled.length > 0);
  assert.deepEqual(stalled, [job.id]);
});

scenario('a rate limit spaces jobs out', async ({ queue, work, reach }) => {
  await queue.addBulk(range(5).map(() => ({ name: 'call', data: {} })));
  const [began, starts] = [Date.now(), []];
  work(async () => starts.push(Date.now() - began), { limiter: { max: 2, duration: 200 } });
  await reach('completed', 5);
  assert.ok(starts[2] >= 200 && starts[4] >= 400, `ran at ${starts}`);
});

scenario('a scheduler repeats a job up to its limit', async ({ queue, work, reach }) => {
  await queue.upsertJobScheduler('tick', { every: 100, limit: 3 }, { data: { from: 'clock' } });
  work(async ({ data }) => data.from);
  await reach('completed', 3);
  assert.deepEqual(
    (await queue.getCompleted()).map((job) => job.returnvalue),
    ['clock', 'clock', 'clock'],
  );
  assert.equal(await queue.getJobCountByTypes('delayed', 'waiting', 'active'), 0);
});

scenario(
  'a queue is deduplicated, paused, cleaned and removed',
  async ({ t, queue, work, reach }) => {
    await queue.pause();
    const worker = work(async () => {});
    await worker.waitUntilReady();
    for (const id of ['a', 'b', 'a', 'c']) await queue.add('digest', {}, { deduplication: { id } });
    assert.equal(await queue.count(), 3);
    await queue.resume();
    await reach('completed', 3);
    await worker.close();
    assert.equal((await queue.clean(0, 2, 'completed')).length, 2);
    await queue.obliterate();
    assert.deepEqual(await connect(t).keys('bull:mail:[^s]*'), []);
  },
);
