// Prints the milliseconds from startServer() to the first message. Plain JavaScript, so that no
// TypeScript loader is in the process being timed.
import { connect } from 'node:net';

const [indexUrl, storeDirectory] = process.argv.slice(2);
const { startServer } = await import(indexUrl);

const startMs = performance.now();
const server = await startServer({ host: '127.0.0.1', port: 0, storeDirectory });
const socket = connect(server.port, '127.0.0.1');
socket.write('CONNECT {"verbose":false}\r\nSUB first 1\r\nPUB first 0\r\n\r\n');
let received = '';
for await (const chunk of socket) {
  received += chunk;
  if (received.includes('MSG first')) break;
}
if (!received.includes('MSG first')) throw new Error(`no message arrived: ${received}`);
console.log(`elapsed ${performance.now() - startMs}`);
await server.close();
