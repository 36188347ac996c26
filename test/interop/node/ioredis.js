import assert from 'node:assert/strict';
import { once } from 'node:events';
import { Redis } from 'ioredis';
import { server, suite, waitUntil } from './checks.js';

const redis = new Redis(server);

await suite('ioredis', {
  async 'data types'() {
    const binary = Buffer.from([0, 255, 13, 10]);
    await redis.set('binary', binary, 'EX', 3600);
    assert.deepEqual(await redis.getBuffer('binary'), binary);
    await redis.hset('hash', { a: 1, b: 'é' });
    assert.deepEqual({ ...(await redis.hgetall('hash')) }, { a: '1', b: 'é' });
    await redis.zadd('ranks', 1.5, 'x');
    assert.deepEqual(await redis.zrange('ranks', 0, -1, 'WITHSCORES'), ['x', '1.5']);
    await assert.rejects(redis.incr('hash'), /WRONGTYPE/);
  },

  async 'pipelines, explicit and automatic'() {
    const pipeline = redis.pipeline();
    for (let i = 0; i < 2000; i++) pipeline.set(`item:${i}`, i);
    assert.deepEqual((await pipeline.get('item:1999').exec()).at(-1), [null, '1999']);
    const automatic = new Redis({ ...server, enableAutoPipelining: true });
    const counts = await Promise.all(Array.from({ length: 500 }, () => automatic.incr('count')));
    assert.equal(counts.at(-1), 500);
  },

  async 'scan stream'() {
    const pages = await redis.scanStream({ match: 'item:*', count: 100 }).toArray();
    assert.equal(new Set(pages.flat()).size, 2000);
  },

  async transaction() {
    assert.deepEqual(await redis.multi().set('balance', 10).incr('balance').exec(), [[null, 'OK'], [null, 11]]);
    await redis.watch('balance');
    await redis.duplicate().set('balance', 20);
    assert.equal(await redis.multi().incr('balance').exec(), null);
  },

  async 'script, reloaded after a flush'() {
    redis.defineCommand('twice', { numberOfKeys: 1, lua: "return 2 * redis.call('get', KEYS[1])" });
    assert.equal(await redis.twice('balance'), 40);
    await redis.script('FLUSH');
    assert.equal(await redis.twice('balance'), 40);
  },

  async 'pub/sub, resumed after a lost connection'() {
    const subscriber = redis.duplicate();
    await subscriber.subscribe('news');
    assert.equal(await redis.client('KILL', 'TYPE', 'pubsub'), 1);
    const received = once(subscriber, 'message');
    await waitUntil(() => redis.publish('news', 'hello'));
    assert.deepEqual(await received, ['news', 'hello']);
  },

  async monitor() {
    const seen = once(await redis.monitor(), 'monitor');
    await redis.set('quoted', 'two words');
    assert.deepEqual((await seen)[1], ['set', 'quoted', 'two words']);
  },
});
