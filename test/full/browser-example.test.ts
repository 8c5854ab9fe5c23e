import { expect, onTestFinished, test } from 'vitest';
import { launchChromium, startProgram } from '../support/programs.ts';

test('a page in Chromium publishes into a stream, and three Node workers drain it', async () => {
  const browser = await launchChromium();
  onTestFinished(() => browser.close());
  const example = startProgram(process.execPath, ['examples/browser/main.js']);
  onTestFinished(async () => void (await example.stop()));
  const [, url] = await example.waitFor(/Open (\S+)/);

  const page = await browser.newPage();
  const pageErrors: Error[] = [];
  page.on('pageerror', (error) => pageErrors.push(error));
  await page.goto(url);
  await page.getByRole('button').click();
  await page.getByText('30 stored, 30 finished').waitFor();

  const results = (await page.getByRole('listitem').allTextContents()).map((text) => text.split(' '));
  expect(new Set(results.map(([worker]) => worker))).toEqual(new Set(['red', 'green', 'blue']));
  expect(results.map(([, , photo]) => photo).sort()).toEqual(
    Array.from({ length: 30 }, (_, index) => `${index + 1}.jpg`).sort(),
  );
  expect(pageErrors).toEqual([]);
  expect(await example.stop()).toBe(0);
  expect(example.output().match(/ resized /g)).toHaveLength(30);
});
