// The client's steps in the cluster scenario, which cluster.go describes. The argument is its name.
import { setTimeout as sleep } from 'node:timers/promises';
import { Queue, Worker } from 'bullmq';
import { Cluster } from 'ioredis';
import { server, suite, waitUntil } from './checks.js';

const writesPerStage = 40, name = process.argv[2];
const logError = (error) => console.log(error.message);
const cluster = new Cluster([server], { redisOptions: { maxRetriesPerRequest: null } }).on('error', logError);

// Retries after a failure, as an application would.
async function retry(attempt) {
  let result;
  await waitUntil(async () => (result = await attempt().catch(logError)));
  return result;
}

// There are enough queues that some move, and some lose their primary.
const done = new Set();
const queues = Array.from({ length: 6 }, (_, i) => {
  const options = { connection: cluster, prefix: `{jobs${i}}` };
  new Worker('jobs', async (job) => void done.add(job.data), { ...options, lockDuration: 5000, stalledInterval: 2000, maxStalledCount: 100 }).on('error', logError);
  return new Queue('jobs', options).on('error', logError);
});
const written = [];

await suite('bullmq', {
  async 'writes and jobs continue through a reshard and a failover'() {
    const writeCounts = { start: 0, resharded: 0, end: 0 };
    while (writeCounts.end < writesPerStage) {
      const stage = await retry(() => cluster.get('stage')), key = name + written.length;
      await retry(() => cluster.set(key, key));
      await retry(() => queues[written.length % queues.length].add('job', key));
      written.push(key);
      if (++writeCounts[stage] === writesPerStage) await retry(() => cluster.set(`reached:${name}`, stage));
      else if (writeCounts[stage] > writesPerStage) await sleep(100);
    }
  },

  async 'no acknowledged write is lost'() {
    for (const key of written) await retry(async () => (await cluster.get(key)) === key);
  },

  async 'every acknowledged job is run'() {
    await waitUntil(() => written.every((key) => done.has(key)));
  },
});
