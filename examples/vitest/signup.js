import { openQueue } from 'godwit/client';

/** The code under test: a welcome email now, and a reminder in a day unless the address is confirmed. */
export async function openSignups(connection) {
  const emails = await openQueue(connection, 'emails');
  return {
    emails,
    async signUp(address) {
      await emails.add({ address, template: 'welcome' }, { id: `welcome:${address}` });
      await emails.add({ address, template: 'reminder' }, { id: `reminder:${address}`, delay: '1d' });
    },
    confirm: (address) => emails.cancel(`reminder:${address}`),
  };
}
