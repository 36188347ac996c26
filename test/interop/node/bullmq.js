import assert from 'node:assert/strict';
import { once } from 'node:events';
import { FlowProducer, Queue, QueueEvents, Worker } from 'bullmq';
import { server as connection, suite, waitUntil } from './checks.js';

const queue = (name) => new Queue(name, { connection });
const worker = (name, work, options) => new Worker(name, work, { connection, ...options });
const completed = async (job) => waitUntil(() => job.isCompleted());

await suite('bullmq', {
  async 'results and events'() {
    const events = new QueueEvents('sums', { connection, lastEventId: '0' });
    worker('sums', async ({ data }) => data.a + data.b, { concurrency: 8 });
    const jobs = await queue('sums').addBulk(Array.from({ length: 100 }, (_, a) => ({ name: 'add', data: { a, b: 0.5 } })));
    assert.equal(await jobs[99].waitUntilFinished(events), 99.5);
    const sums = queue('sums');
    await waitUntil(async () => (await sums.getCompletedCount()) === 100);
  },

  async delays() {
    const delays = queue('delays');
    const later = await delays.add('later', {}, { delay: 3_600_000 });
    const done = once(worker('delays', async () => Date.now()), 'completed');
    const soon = await delays.add('soon', {}, { delay: 300 });
    const [job, ranAt] = await done;
    assert.equal(job.name, 'soon');
    assert.ok(ranAt >= soon.timestamp + 300);
    assert.equal(await later.getState(), 'delayed');
    await later.promote();
    await completed(later);
  },

  async retries() {
    const retries = queue('retries');
    worker('retries', async (job) => {
      if (job.attemptsMade < 2) throw new Error('not yet');
    });
    const backoff = { type: 'exponential', delay: 20 };
    const threeAttempts = await retries.add('threeAttempts', {}, { attempts: 3, backoff });
    const twoAttempts = await retries.add('twoAttempts', {}, { attempts: 2, backoff });
    await completed(threeAttempts);
    await waitUntil(() => twoAttempts.isFailed());
    assert.equal((await retries.getJob(threeAttempts.id)).attemptsMade, 3);
    assert.equal((await retries.getJob(twoAttempts.id)).failedReason, 'not yet');
  },

  async priorities() {
    const priorities = [7, 2_000_000, 1, 7, 3];
    await queue('priorities').addBulk(priorities.map((priority, i) => ({ name: `${i}`, data: {}, opts: { priority } })));
    const order = [];
    worker('priorities', async (job) => order.push(job.name));
    await waitUntil(() => order.length === priorities.length);
    assert.deepEqual(order, ['2', '4', '0', '3', '1']);
  },

  async flows() {
    const part = (n) => ({ name: 'part', queueName: 'parts', data: { n } });
    await new FlowProducer({ connection }).add({ name: 'whole', queueName: 'wholes', children: [1, 2, 3].map(part) });
    const sum = async (job) => Object.values(await job.getChildrenValues()).reduce((a, b) => a + b);
    const done = once(worker('wholes', sum), 'completed');
    worker('parts', async ({ data }) => data.n ** 2);
    assert.equal((await done)[1], 14);
  },

  async 'stalled jobs'() {
    const stalls = queue('stalls');
    const job = await stalls.add('abandoned', {});
    const dying = worker('stalls', null, { lockDuration: 200, skipStalledCheck: true });
    assert.equal((await dying.getNextJob('token')).id, job.id);
    await dying.close(true);
    const [id] = await once(worker('stalls', async () => 'rescued', { stalledInterval: 100 }), 'stalled');
    assert.equal(id, job.id);
    await completed(job);
  },

  async 'schedulers and the list of workers'() {
    const ticks = queue('ticks');
    await ticks.upsertJobScheduler('tick', { every: 100, limit: 3 });
    worker('ticks', async () => {});
    await waitUntil(async () => (await ticks.getCompletedCount()) === 3);
    await waitUntil(async () => (await ticks.getWorkers()).length === 1);
    await ticks.obliterate({ force: true });
    assert.equal(await ticks.getCompletedCount(), 0);
  },
});
