import { createServer, type Socket } from 'node:net';
import type { Log } from '../support/log.ts';
import { type Accept, bind, type Endpoint, type Listener } from './listener.ts';
import { TcpTransport } from './tcp-transport.ts';
import type { TlsSettings } from './tls-settings.ts';

/** Until it is handed over, `max_connections` does not count a client. */
const MOST_UNGREETED_SOCKETS = 16_384;

export interface TcpSettings extends Endpoint {
  tls?: TlsSettings;
  allowsPlainClients: boolean;
}

export interface TcpListener extends Listener {
  /** Applies the TLS settings to clients that connect from now on. */
  reconfigure(settings: TcpSettings): Promise<void>;
}

export async function listenTcp(initial: TcpSettings, accept: Accept, log: Log): Promise<TcpListener> {
  const ungreeted = new Set<Socket>();
  let greet: (socket: Socket) => void;

  async function reconfigure({ tls, allowsPlainClients }: TcpSettings): Promise<void> {
    if (!tls) {
      greet = (socket) => new TcpTransport(socket, accept);
      return;
    }
    const { TlsGreeter } = await import('./tls-transport.ts');
    const greeter = new TlsGreeter(tls, allowsPlainClients, log);
    greet = (socket) => {
      if (ungreeted.size >= MOST_UNGREETED_SOCKETS) return void socket.destroy();
      ungreeted.add(socket.on('close', () => ungreeted.delete(socket)));
      greeter.greet(socket, (transport) => {
        ungreeted.delete(socket);
        return accept(transport);
      });
    };
  }

  await reconfigure(initial);
  const server = createServer({ noDelay: true, pauseOnConnect: true }, (socket) => greet(socket));
  return {
    port: await bind(server, initial, log),
    reconfigure,
    close() {
      server.close();
      for (const socket of ungreeted) socket.destroy();
    },
  };
}
