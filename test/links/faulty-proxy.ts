import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { onTestFinished } from 'vitest';

/** Stands between a link and a server on loopback. `sent` has all that went towards the server. */
export async function startProxy(targetPort: number | (() => number), delayMs = 0) {
  const sockets = new Set<Socket>();
  let held: (() => void)[] | undefined;
  function join(from: Socket, to: Socket) {
    const pass = (action: () => void) => (held ? held.push(action) : setTimeout(action, delayMs));
    sockets.add(from);
    from.setNoDelay().on('error', () => {});
    from.on('data', (chunk) => pass(() => to.write(chunk)));
    from.on('close', () => {
      sockets.delete(from);
      pass(() => to.end());
    });
  }
  const listener = createServer((near) => {
    const port = typeof targetPort === 'number' ? targetPort : targetPort();
    if (port === 0) return void near.destroy();
    const far = connect(port, '127.0.0.1');
    join(near, far);
    join(far, near);
    near.on('data', (chunk) => (proxy.sent += chunk));
  }).listen(0, '127.0.0.1');
  await once(listener, 'listening');
  const proxy = {
    url: `nats://127.0.0.1:${(listener.address() as AddressInfo).port}`,
    sent: '',
    get heldCount() {
      return held?.length ?? 0;
    },
    /** Connections stay open, and nothing passes. */
    stall() {
      held ??= [];
    },
    resume() {
      for (const action of held ?? []) setTimeout(action, delayMs);
      held = undefined;
    },
    /** Ends the connections and loses what is under way. New ones work. */
    cut() {
      held = undefined;
      for (const socket of sockets) socket.destroy();
    },
  };
  onTestFinished(() => {
    proxy.cut();
    listener.close();
  });
  return proxy;
}
