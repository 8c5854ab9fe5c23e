import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from '@nats-io/transport-node';
import { openQueue } from 'godwit/client';

const [url, name] = process.argv.slice(2);
const connection = await connect({ servers: url, reconnect: false });
const thumbnails = await openQueue(connection, 'thumbnails');

thumbnails.work(async (job) => {
  await sleep(50);
  console.log(`${name} resized ${job.data.photo}`);
  connection.publish('thumbnails.done', JSON.stringify({ photo: job.data.photo, worker: name }));
});
process.send('ready');
process.channel.unref();
