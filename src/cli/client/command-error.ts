export const EXIT = { failed: 1, usage: 2, noConnection: 3 } as const;

export class CommandError extends Error {
  readonly exitCode: number;

  constructor(exitCode: number, message: string) {
    super(message);
    this.exitCode = exitCode;
  }
}
