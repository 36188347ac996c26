// A load for the benchmark: jobs that are added in bulk, run by one worker, and kept for a while.
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { Queue, Worker } from 'bullmq';

const concurrency = 100;
const batch = Array.from({ length: 200 }, (_, order) => ({
  name: 'receipt',
  data: { order, to: 'someone@example.com', items: ['tea', 'cups'], cents: 1450 },
  opts: { removeOnComplete: 1000 },
}));

function connect(port) {
  const connection = { host: '127.0.0.1', port };
  const worker = new Worker('mail', async () => 'sent', { connection, concurrency });
  const target = { queue: new Queue('mail', { connection }), worker, unfinished: 0 };
  worker.on('completed', () => target.unfinished--);
  return target;
}

async function drain(target, level) {
  while (target.unfinished > level) await once(target.worker, 'completed');
}

const targets = {};
for await (const request of createInterface({ input: process.stdin })) {
  const [port, milliseconds] = request.split(' ').map(Number);
  const target = (targets[port] ??= connect(port));
  let jobs = 0;
  for (const end = Date.now() + milliseconds; Date.now() < end; jobs += batch.length) {
    target.unfinished += batch.length;
    await target.queue.addBulk(batch);
    await drain(target, batch.length);
  }
  await drain(target, 0);
  console.log(jobs);
}
process.exit(0);
