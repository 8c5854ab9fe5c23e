import type { Consumer } from '../../consumers/consumer.ts';
import { progressOf } from '../../consumers/consumer-report.ts';
import type { ApiRequest } from '../api-request.ts';
import { ZERO_TIME } from '../config/common.ts';
import { withPause } from '../config/consumer-defaults.ts';
import { readerOf, time } from '../schema.ts';

const readPauseRequest = readerOf<{ pause_until: string }>({ pause_until: time });

export function announcePause(request: ApiRequest, consumer: Consumer): void {
  const [stream] = request.names;
  const { paused = false } = progressOf(consumer);
  const fields = {
    stream,
    consumer: consumer.name,
    paused,
    pause_until: consumer.config.pause_until ?? ZERO_TIME,
  };
  request.advise(`CONSUMER.PAUSE.${stream}.${consumer.name}`, 'consumer_pause', fields);
}

export function pauseConsumer(request: ApiRequest): object {
  const { pause_until = ZERO_TIME } = request.read(readPauseRequest);
  const consumer = request.consumer();
  consumer.update(withPause(consumer.config, pause_until));
  announcePause(request, consumer);
  const { paused = false, pause_remaining } = progressOf(consumer);
  return { paused, pause_until, pause_remaining };
}
