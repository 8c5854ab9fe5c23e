/** A refusal that a client gets in JetStream's error shape. */
export class ApiError extends Error {
  readonly status: number;
  readonly errorCode: number;

  constructor(status: number, errorCode: number, description: string) {
    super(description);
    this.status = status;
    this.errorCode = errorCode;
  }

  toJSON(): { code: number; err_code: number; description: string } {
    return { code: this.status, err_code: this.errorCode, description: this.message };
  }
}
