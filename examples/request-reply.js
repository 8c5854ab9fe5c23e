// Two kinds of request: a plain one fails at once when nobody listens; one through a queue waits for a worker.
// Run: node examples/request-reply.js
import { connect } from '@nats-io/transport-node';
import { startServer } from 'godwit';
import { openQueue, PermanentError } from 'godwit/client';

const server = await startServer({ port: 0 });
const connection = await connect({ servers: server.url });

await connection
  .request('greet', 'world')
  .catch((error) => console.log(`plain, too early: ${error.message}`));
connection.subscribe('greet', {
  queue: 'greeters',
  callback: (_error, request) => request.respond(`hello, ${request.string()}`),
});
console.log(`plain: ${(await connection.request('greet', 'world')).string()}`);

const quotes = await openQueue(connection, 'quotes');
const early = quotes.call({ kilograms: 4 });
const worker = quotes.work(
  ({ data }) => {
    if (data.kilograms > 30) throw new PermanentError('too heavy to post');
    return { price: 3 + data.kilograms * 2 };
  },
  { onError: (error) => console.log(`worker: ${error.message}`) },
);
console.log(`queued, asked before any worker ran: ${(await early).price}`);
await quotes.call({ kilograms: 90 }).catch((error) => console.log(`queued, refused: ${error.message}`));

await worker.close();
await connection.close();
await server.close();
