import type { Browser } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { launchChromium } from '../support/programs.ts';

export const QUEUE_PAGE = 'queue?account=$G&stream=JOBS&queue=workers';

export const eventually = (read) => expect.poll(read, { timeout: 30_000 });

/** Returns a function that opens the dashboard. A script error or a breach of the policy fails the test. */
export function useChromium() {
  let browser: Browser;
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser?.close());

  return async ({ monitoringUrl }, route = '', options = {}) => {
    const page = await browser.newPage(options);
    const problems = [];
    page.on('pageerror', (error) => problems.push(error.message));
    page.on(
      'console',
      (line) => /Content Security Policy|Trusted/.test(line.text()) && problems.push(line.text()),
    );
    page.on('request', (request) => request.url().startsWith(monitoringUrl) || problems.push(request.url()));
    onTestFinished(async () => {
      await page.close();
      expect(problems).toEqual([]);
    });
    await page.goto(`${monitoringUrl}/#/${route}`);
    const button = (name, within = page) => within.getByRole('button', { name, exact: true });
    return {
      page,
      button,
      dialog: page.getByRole('dialog'),
      go: (name) => page.getByRole('navigation').getByRole('link', { name }).click(),
      see: (text) => page.getByText(text).first().waitFor(),
      confirm: (verb) => button(verb, page.getByRole('dialog')).click(),
      sequences: async () => (await page.locator('button.expand').allTextContents()).map(Number),
    };
  };
}
