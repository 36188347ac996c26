// Runs named checks, and reports them in the lines that the runner reads.
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

export const server = { host: '127.0.0.1', port: Number(process.env.INTEROP_PORT) };

export async function suite(library, checks) {
  console.log('version', JSON.parse(readFileSync(`node_modules/${library}/package.json`)).version);
  for (const [name, check] of Object.entries(checks)) {
    console.log('check', name);
    await check();
  }
  process.exit(0);
}

// The runner's timeout ends a wait that never succeeds.
export async function waitUntil(condition) {
  while (!(await condition())) await sleep(20);
}
