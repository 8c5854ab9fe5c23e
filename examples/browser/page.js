import { wsconnect } from '@nats-io/nats-core';
import { openQueue } from 'godwit/client';

// main.js fills in WEBSOCKET_URL when it bundles this file.
const connection = await wsconnect({ servers: WEBSOCKET_URL });
const thumbnails = await openQueue(connection, 'thumbnails');

const button = document.querySelector('button');
const status = document.querySelector('output');
let stored = 0;
let finished = 0;
const showCounts = () => {
  status.textContent = `${stored} stored, ${finished} finished`;
};

connection.subscribe('thumbnails.done', {
  callback(_error, message) {
    const { photo, worker } = message.json();
    const item = document.createElement('li');
    item.textContent = `${worker} resized ${photo}`;
    document.querySelector('ul').prepend(item);
    finished++;
    showCounts();
  },
});

button.addEventListener('click', async () => {
  button.disabled = true;
  try {
    const jobs = Array.from({ length: 30 }, (_, index) => ({ data: { photo: `${stored + index + 1}.jpg` } }));
    stored += (await thumbnails.addMany(jobs)).length;
    showCounts();
  } catch (error) {
    status.textContent = error.message;
  }
  button.disabled = false;
});
button.disabled = false;
showCounts();
